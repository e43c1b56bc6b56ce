#pragma once

namespace mixtide::io {

/// Keeps HDF5 from shutting down at exit or with MPI. Release 1.10 crashes there if closing a file has ever
/// failed, as on a full disk. For a program that closes all its files; call it before MPI starts.
void skip_hdf5_shutdown();

}  // namespace mixtide::io
