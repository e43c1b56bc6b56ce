#include <mixtide/io/mock.hpp>

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>

#include <mixtide/engine/tasks.hpp>
#include <mixtide/io/output_file.hpp>
#include <mixtide/limits.hpp>

#include "draft.hpp"
#include "elements.hpp"
#include "hdf5.hpp"
#include "mock_speech.hpp"
#include "mock_voice.hpp"
#include "rounds.hpp"

namespace mixtide::io {
namespace {

namespace fs = std::filesystem;

constexpr int mock_format_version = 1;
constexpr std::uint64_t mock_piece_bytes = 1 << 19;
/// Its presence allows the folder's lists and features to be replaced.
constexpr const char* marker = ".mixtide-mock";

/// One list and its folder.
struct Part {
  std::string name;
  engine::Range speakers;
  engine::Range utterances;
  std::uint64_t rows = 0;
  const char* extension = ".h5";

  std::uint64_t files() const { return speakers.size() * utterances.size(); }
  std::uint64_t speaker(std::uint64_t file) const { return speakers.first + file / utterances.size(); }
  std::uint64_t utterance(std::uint64_t file) const { return utterances.first + file % utterances.size(); }
  std::string label(std::uint64_t file) const { return "spk" + padded(speaker(file), speakers); }
  std::string path(std::uint64_t file) const {
    return fmt::format("{}/{}-utt{}{}", name, label(file), padded(utterance(file), utterances), extension);
  }

  /// So that the folder sorts like the list.
  static std::string padded(std::uint64_t number, engine::Range all) {
    return fmt::format("{:0{}}", number, std::max<std::size_t>(std::to_string(all.end - 1).size(), 4));
  }
};
using Parts = std::array<Part, 3>;

/// Enrolment and probes have speakers of their own, and stay small however large the training set is.
Parts parts_of(const MockSpec& spec) {
  const std::uint64_t count = std::clamp<std::uint64_t>(spec.speakers, 2, spec.audio ? 20 : 10);
  const engine::Range others{spec.speakers, spec.speakers + count};
  const std::uint64_t rows = std::min<std::uint64_t>(spec.rows, 1000);
  if (spec.audio) {
    return {{{"train", {0, spec.speakers}, {0, spec.utterances}, spec.rows, ".wav"},
             {"enroll", others, {0, 2}, rows, ".wav"},
             {"probe", others, {2, 7}, (rows + 1) / 2, ".wav"}}};
  }
  return {{{"train", {0, spec.speakers}, {0, spec.utterances}, spec.rows},
           {"enroll", others, {0, 2}, rows},
           {"probe", others, {2, 5}, rows}}};
}

std::uint64_t mock_row_bytes(const MockSpec& spec) {
  if (spec.audio) return MockVoice::frame_samples * sizeof(std::int16_t);
  return spec.columns * engine::element_bytes(spec.type);
}

void check_sizes(const MockSpec& spec) {
  if (spec.folder.empty()) throw UsageError("the name of the folder is empty");
  if (spec.speakers == 0 || spec.utterances == 0 || spec.rows == 0 || spec.columns == 0) {
    throw UsageError("--speakers, --utterances, --rows and --columns must be at least 1");
  }
  if (spec.audio && (spec.columns != MockSpec().columns || spec.type != MockSpec().type))
    throw UsageError("--columns and --dtype do not apply to --audio; 'mixtide features' decides them");
  constexpr std::uint64_t most_wav_rows = 10'000'000;
  if (spec.audio && spec.rows > most_wav_rows)
    throw UsageError(fmt::format("with --audio, the limit is {} rows of 10 ms", most_wav_rows));
  if (spec.columns > limits::columns)
    throw UsageError(fmt::format("the limit is {} columns", limits::columns));
  if (spec.speakers > limits::samples / spec.utterances) {
    throw UsageError(
        fmt::format("--speakers x --utterances is past the limit of {} samples", limits::samples));
  }
  if (spec.rows > limits::rows / (spec.speakers * spec.utterances)) {
    throw UsageError(
        fmt::format("--speakers x --utterances x --rows is past the limit of {} rows", limits::rows));
  }
}

void for_earlier_files(const fs::path& folder, const Parts& parts,
                       const std::function<void(const fs::path&)>& visit) {
  for (const Part& part : parts) {
    if (fs::exists(folder / (part.name + ".csv"))) visit(folder / (part.name + ".csv"));
    if (!fs::is_directory(folder / part.name)) continue;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder / part.name)) {
      const fs::path& file = entry.path();
      const bool ours = file.extension() == ".h5" || file.extension() == ".wav";
      if (ours && ::fnmatch("spk[0-9]*[0-9]-utt[0-9]*[0-9]", file.stem().c_str(), 0) == 0) visit(file);
    }
  }
}

void prepare_folder(const fs::path& folder, const Parts& parts, std::uint64_t bytes) try {
  make_folders(folder);
  const bool is_mock = fs::exists(folder / marker);
  std::uint64_t room = fs::space(folder).available;
  for_earlier_files(folder, parts, [&](const fs::path& file) {
    if (!is_mock)
      throw Error(fmt::format("{} exists and is not from a mock; choose another folder", file.string()));
    room += fs::file_size(file);
  });
  if (bytes > room) {
    throw Error(fmt::format("the mock takes {}, but {} has room for {}", engine::format_bytes(bytes),
                            folder.string(), engine::format_bytes(room)));
  }
  OutputFile(folder / marker).write(fmt::format("format_version {}\n", mock_format_version));
  for_earlier_files(folder, parts, [](const fs::path& file) { fs::remove(file); });
  for (const Part& part : parts) make_folders(folder / part.name);
} catch (const fs::filesystem_error& error) {
  throw Error(fmt::format("cannot write {}: {}", error.path1().string(), error.code().message()));
}

/// The bytes of an HDF5 file that come before the rows of /array, which end it. Files of one shape share
/// them.
std::string hdf5_prefix(const MockSpec& spec, std::uint64_t rows) {
  const Draft draft(spec.folder / marker);
  return naming("cannot write in " + spec.folder.string(), [&] {
    const hdf5::Lock lock;
    hdf5::Handle file = hdf5::create_file(draft.path(), hdf5::file_access());
    hdf5::write_attribute(file, "format_version", mock_format_version);
    const hid_t type = spec.type == engine::ElementType::float32 ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
    const std::uint64_t offset =
        H5Dget_offset(hdf5::create_dataset(file, "array", type, {rows, spec.columns}));
    file.close();
    const File written(draft.path());
    // HDF5 rounds the space of a small dataset up, and gives the rest back when it closes.
    if (written.size() != offset + rows * spec.columns * engine::element_bytes(spec.type)) {
      throw Error("this HDF5 library does not put the rows at the end of a file");
    }
    return written.text(0, offset);
  });
}

void write_features(engine::Context& context, const MockSpec& spec, const Part& part) {
  const std::string prefix = hdf5_prefix(spec, part.rows);
  MockSpeech speech(spec.columns, spec.seed);
  const std::uint64_t step = std::min(part.rows, mock_piece_bytes / (spec.columns * sizeof(double)));
  std::vector<double> values(step * spec.columns);
  engine::Bytes stored(values.size() * engine::element_bytes(spec.type));
  const auto write_file = [&](std::uint64_t file) {
    speech.begin_utterance(part.speaker(file), part.utterance(file));
    Draft draft(spec.folder / part.path(file));
    draft.append(std::as_bytes(std::span(prefix)));
    for (std::uint64_t row = 0; row < part.rows; row += step) {
      context.check_cancelled();
      const std::size_t count = std::min(step, part.rows - row) * spec.columns;
      speech.draw(row, std::span(values).first(count));
      convert(Element(), std::as_bytes(std::span(values)).data(), count, spec.type, stored.data());
      draft.append(std::span(stored).first(count * engine::element_bytes(spec.type)));
    }
    draft.commit(Draft::Sync::no);
  };
  const std::uint64_t files_per_rank =
      std::clamp<std::uint64_t>((1 << 23) / (part.rows * spec.columns), 1, 512);
  in_rounds(context, "mock " + part.name, part.files(), files_per_rank, [&](engine::Range mine) {
    for (std::uint64_t file = mine.first; file < mine.end; ++file) write_file(file);
  });
}

/// Of 16-bit PCM in one channel.
std::string wav_header(std::uint64_t bytes) {
  const auto number = [](std::uint64_t value, int size) {
    std::string text;
    for (int i = 0; i < size; ++i) text += static_cast<char>(value >> 8 * i);
    return text;
  };
  return "RIFF" + number(bytes + 36, 4) + "WAVEfmt " + number(16, 4) + number(1, 2) + number(1, 2) +
         number(MockVoice::rate, 4) + number(2 * MockVoice::rate, 4) + number(2, 2) + number(16, 2) + "data" +
         number(bytes, 4);
}

void write_audio(engine::Context& context, const MockSpec& spec, const Part& part) {
  constexpr std::uint64_t step = 500;
  const std::string header = wav_header(part.rows * mock_row_bytes(spec));
  const engine::Budget::Plan plan =
      context.budget().plan({{"mock audio", 0, mock_piece_bytes}}, context.job().runtime.threads());
  const auto write_file = [&](std::size_t /*worker*/, std::uint64_t file) {
    MockVoice voice(spec.seed, part.speaker(file), part.utterance(file));
    Draft draft(spec.folder / part.path(file));
    draft.append(std::as_bytes(std::span(header)));
    std::vector<std::int16_t> samples;
    for (std::uint64_t row = 0; row < part.rows; row += step) {
      context.check_cancelled();
      samples.resize(std::min(step, part.rows - row) * MockVoice::frame_samples);
      voice.draw(samples);
      draft.append(std::as_bytes(std::span(samples)));
    }
    draft.commit(Draft::Sync::no);
  };
  engine::run_tasks(context, {"mock " + part.name, "files", part.files(), plan.threads}, write_file);
}

void write_list(const fs::path& folder, const Part& part) {
  OutputFile(folder / (part.name + ".csv")).write_in_pieces([&](const OutputFile::Append& append) {
    std::string text = "path,speaker\n";
    for (std::uint64_t file = 0; file < part.files(); ++file) {
      text += fmt::format("{},{}\n", part.path(file), part.label(file));
      if (text.size() > mock_piece_bytes) append(std::exchange(text, ""));
    }
    append(text);
  });
}

}  // namespace

MockSummary write_mock(engine::Context& context, const MockSpec& spec) {
  check_sizes(spec);
  const Parts parts = parts_of(spec);
  MockSummary summary{parts[0].files(), parts[1].files(), parts[2].files()};
  for (const Part& part : parts) summary.bytes += part.files() * part.rows * mock_row_bytes(spec);

  engine::Communicator& ranks = context.ranks();
  ranks.together([&] {
    constexpr std::uint64_t header_bytes = 2048;
    if (ranks.is_root())
      prepare_folder(spec.folder, parts, summary.bytes + summary.train_files * header_bytes);
  });
  ranks.together([&] {
    for (const Part& part : parts) (spec.audio ? write_audio : write_features)(context, spec, part);
    // The lists come last, so a list never names a file that is not there.
    for (const Part& part : parts) {
      if (ranks.is_root()) write_list(spec.folder, part);
    }
  });
  return summary;
}

}  // namespace mixtide::io
