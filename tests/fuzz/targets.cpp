#include "targets.hpp"

#include <algorithm>
#include <array>
#include <fstream>

#include <mixtide/io/protocol.hpp>
#include <mixtide/io/scored_trials.hpp>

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

void parse_scores(std::string_view input, const fs::path& folder) {
  engine::Runtime runtime(most_decoding_bytes, 1);
  engine::Job job{runtime};
  engine::Communicator alone;
  engine::Context context(job, alone);
  const io::ScoredTrials trials(context, stored_as(folder / "x.csv", input).path());
  static io::ScoredTrials::Piece piece;  // Its buffers are large.
  for (std::uint64_t index = 0; index < trials.pieces(); ++index) trials.read(index, piece);
}

void parse_trials(std::string_view input, const fs::path& folder) {
  std::string copy;
  io::read_trials(stored_as(folder / "x.csv", input).path(),
                  [&](std::string_view model, std::string_view probe, std::uint64_t /*line*/) {
                    copy.append(model).append(probe);
                  });
}

void parse_audio(std::string_view input, const fs::path& folder) {
  read_as("audio", stored_as(folder / "x.wav", input));
}
void parse_htk(std::string_view input, const fs::path& folder) {
  read_as("htk", stored_as(folder / "x.htk", input));
}
void parse_kaldi(std::string_view input, const fs::path& folder) {
  read_as("kaldi", stored_as(folder / "x.ark", input));
}
void parse_npy(std::string_view input, const fs::path& folder) {
  read_as("npy", stored_as(folder / "x.npy", input));
}
void parse_table(std::string_view input, const fs::path& folder) {
  read_as("table", stored_as(folder / "x.csv", input));
}

constexpr auto all_targets = std::to_array<Target>({
    {"audio", audio_seeds, parse_audio},
    {"chunk", codec_seeds, parse_chunk},
    {"htk", htk_seeds, parse_htk},
    {"kaldi", kaldi_seeds, parse_kaldi},
    {"kaldi_gmm", kaldi_gmm_seeds, parse_kaldi_gmm},
    {"list", list_seeds, parse_list},
    {"npy", npy_seeds, parse_npy},
    {"scores", score_seeds, parse_scores},
    {"scp", script_seeds, parse_script},
    {"table", table_seeds, parse_table},
    {"trials", trial_seeds, parse_trials},
    {"zarr", zarr_seeds, parse_zarr},
});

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
