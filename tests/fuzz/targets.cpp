#include "targets.hpp"

#include <algorithm>
#include <array>
#include <fstream>

#include "array_reader.hpp"
#include "codecs.hpp"
#include "kaldi/gmm.hpp"
#include "kaldi/script.hpp"
#include "list_file.hpp"
#include "seeds.hpp"

namespace mixtide::fuzz {
namespace {

namespace fs = std::filesystem;

/// Stands for the budget, which refuses an array that declares more.
constexpr std::uint64_t most_decoding_bytes = 8 << 20;

io::File stored_as(const fs::path& path, std::string_view contents) {
  fs::create_directories(path.parent_path());
  fs::remove(path);  // Some file systems write a file out at once if it was truncated.
  std::ofstream(path, std::ios::binary) << contents;
  return io::File(path);
}

void read_ends(const fs::path& file, const io::ArrayPlace& place) {
  const io::ArrayHeader& header = place.header;
  if (header.rows() == 0 || header.decoding_bytes() > most_decoding_bytes) return;
  io::WindowCache windows;
  io::ArrayReader reader(windows);
  reader.open(io::File(file), place, 0);
  // Tiny chunks in a large window are slow rather than wrong.
  if (header.linked && header.window_bytes() > 4096) return;
  const std::uint64_t count = std::min<std::uint64_t>(header.rows(), 20);
  std::vector<double> values(count * header.columns);
  for (const std::uint64_t first : {header.rows() - count, std::uint64_t{0}}) {
    reader.read({first, first + count}, engine::ElementType::float64,
                std::as_writable_bytes(std::span(values)));
  }
}

void read_arrays(const io::File& file, const io::Format& format, const io::Selection& selection) {
  format.scan(file, selection, [&](const std::string& name, const io::Format::ReadHeader& describe) {
    const io::Description array = describe();
    read_ends(file.path(), {file.path(), 0, &format, name, array.header, selection, array.annex.index});
  });
}

/// The input counts as accepted if it is with the usual feature axis.
void read_as(std::string_view name, const io::File& file) {
  const io::Format& format = io::identify(file, io::format_named(name));
  read_arrays(file, format, {});
  try {
    read_arrays(file, format, {.feature_axis = static_cast<int>(file.size() % 2)});
  } catch (const Error&) {
    return;
  }
}

void parse_zarr(std::string_view input, const fs::path& folder) {
  const std::string_view metadata = input.substr(0, input.find('\0'));
  for (const char* key : {"0", "0.0.0", "c/0/0"}) {
    stored_as(folder / key, input.substr(std::min(metadata.size() + 1, input.size())));
  }
  read_as("zarr", stored_as(folder / "zarr.json", metadata));
}

void parse_chunk(std::string_view input, const fs::path& /*folder*/) {
  if (input.empty() || static_cast<io::Codec::Kind>(input[0]) > io::Codec::Kind::crc32c)
    throw Error("no codec");
  io::ChunkCodecs codecs({{static_cast<io::Codec::Kind>(input[0]), 4}}, seed_chunk_bytes);
  std::ranges::copy(std::as_bytes(std::span(input).subspan(1)), codecs.input(input.size() - 1).begin());
  codecs.run();
}

void parse_script(std::string_view input, const fs::path& folder) {
  const io::File archive = stored_as(folder / "x.ark", kaldi_seeds()[0]);
  io::kaldi::read_script(stored_as(folder / "x.scp", input), [&](const io::kaldi::ScriptEntry& entry) {
    read_arrays(archive, *io::format_named("kaldi"), {.part = std::string(entry.part)});
  });
}

void parse_kaldi_gmm(std::string_view input, const fs::path& folder) {
  const io::File file = stored_as(folder / "x.dubm", input);
  if (!io::kaldi::is_gmm(file)) throw Error("no mixture");
  io::kaldi::read_gmm(file);
}

void parse_list(std::string_view input, const fs::path& folder) {
  const io::File file = stored_as(folder / "x.csv", input);
  io::format_of_contents(file);
  std::string copy;
  io::read_list(file, {.keep_columns = true}, [&](const io::ListItem& item) {
    copy.append(item.path).append(item.label);
    for (const std::string_view cell : item.cells) copy.append(cell);
  });
}

constexpr std::array all_targets = {Target{"audio", audio_seeds,
                                           [](std::string_view input, const fs::path& folder) {
                                             read_as("audio", stored_as(folder / "x.wav", input));
                                           }},
                                    Target{"chunk", codec_seeds, parse_chunk},
                                    Target{"htk", htk_seeds,
                                           [](std::string_view input, const fs::path& folder) {
                                             read_as("htk", stored_as(folder / "x.htk", input));
                                           }},
                                    Target{"kaldi", kaldi_seeds,
                                           [](std::string_view input, const fs::path& folder) {
                                             read_as("kaldi", stored_as(folder / "x.ark", input));
                                           }},
                                    Target{"kaldi_gmm", kaldi_gmm_seeds, parse_kaldi_gmm},
                                    Target{"list", list_seeds, parse_list},
                                    Target{"npy", npy_seeds,
                                           [](std::string_view input, const fs::path& folder) {
                                             read_as("npy", stored_as(folder / "x.npy", input));
                                           }},
                                    Target{"scp", script_seeds, parse_script},
                                    Target{"table", table_seeds,
                                           [](std::string_view input, const fs::path& folder) {
                                             read_as("table", stored_as(folder / "x.csv", input));
                                           }},
                                    Target{"zarr", zarr_seeds, parse_zarr}};

}  // namespace

bool Target::accepts(std::string_view input, const fs::path& folder) const {
  try {
    parse(input, folder);
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::span<const Target> targets() { return all_targets; }

}  // namespace mixtide::fuzz
