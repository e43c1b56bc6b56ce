#pragma once

#include <string>
#include <vector>

namespace mixtide::fuzz {

using Seeds = std::vector<std::string>;

/// The values in a chunk of codec_seeds().
inline constexpr std::size_t seed_chunk_bytes = 256;

Seeds audio_seeds();
Seeds npy_seeds();
/// Metadata, a NUL, and a chunk.
Seeds zarr_seeds();
/// The number of a Codec::Kind, and a chunk.
Seeds codec_seeds();
Seeds kaldi_seeds();
/// Their entries are in the first of kaldi_seeds().
Seeds script_seeds();
Seeds kaldi_gmm_seeds();
Seeds htk_seeds();
Seeds table_seeds();
Seeds list_seeds();
Seeds score_seeds();
Seeds trial_seeds();

}  // namespace mixtide::fuzz
