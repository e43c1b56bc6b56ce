#include <malloc.h>

#include <cstdio>
#include <exception>

#include <mixtide/io/hdf5_setup.hpp>

#include "program.hpp"
#include "signals.hpp"

int main(int argc, char** argv) {
  // Each arena maps 64 MiB, which counts against h_vmem, and keeps what is freed in it. A fixed threshold
  // stops glibc from moving ever larger blocks to the heap, where freeing them would not lower resident
  // memory.
  mallopt(M_ARENA_MAX, 2);
  mallopt(M_MMAP_THRESHOLD, 2 << 20);
  mallopt(M_TRIM_THRESHOLD, 4 << 20);  // Or each pass of a small model would fault its buffers in again.
  mixtide::io::skip_hdf5_shutdown();
  try {
    const mixtide::cli::StopSignals signals;
    return mixtide::cli::run_program({argv + 1, argv + argc}, signals.token());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "mixtide: error: cannot start: %s\n", error.what());
    return mixtide::cli::Status::failed;
  }
}
