#include "row_check.hpp"

#include <fmt/format.h>
#include <oneapi/tbb/task_group.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <deque>

#include <mixtide/engine/stall.hpp>
#include <mixtide/limits.hpp>

#include "array_reader.hpp"

namespace mixtide::io {
namespace {

using Flaws = std::vector<Findings::Flaw>;

constexpr std::uint64_t buffer_bytes = 1 << 18;  ///< At least one row.
constexpr std::uint64_t stack_bytes = 1 << 18;
static_assert(buffer_bytes >= limits::columns * sizeof(double));

constexpr std::uint64_t checked_piece_bytes = 8 << 20;
constexpr std::uint64_t opening_bytes = 1 << 16;  ///< Take about as long to read as a file takes to open.
constexpr std::uint64_t round_bytes_per_rank = 256 << 20;
/// These bound the flaws that one round can find.
constexpr std::uint64_t piece_samples = 256;
constexpr std::uint64_t round_samples = 1 << 15;

constexpr double seconds_between_saves = 30;

/// What one thread reads at a time.
struct Piece {
  std::uint64_t array = 0;
  engine::Range rows;
  std::uint64_t start = 0;  ///< The cost, in bytes, of the round's earlier pieces.
};

std::uint64_t window_end(const ArrayHeader& header, std::uint64_t row) {
  return header.rows_of(header.window_of(row)).end;
}

/// Deals the unchecked rows into rounds, alike on all ranks.
class Rounds {
 public:
  Rounds(const Findings& findings, std::uint64_t ranks) : arrays_(findings.arrays), ranks_(ranks) {}

  /// Moves to the next round; false after the last.
  bool next() {
    pieces_.clear();
    cost_ = 0;
    std::uint64_t samples = 0;
    while (array_ < arrays_.size() && cost_ < ranks_ * round_bytes_per_rank && samples < round_samples) {
      const ArrayHeader& header = arrays_[array_].header;
      row_ = std::max(row_, arrays_[array_].checked_rows);
      if (row_ == header.rows()) {
        ++array_;
        row_ = 0;
        continue;
      }
      std::uint64_t end = row_ + checked_piece_bytes / header.row_bytes();
      if (header.offset == ArrayHeader::encoded && end < header.rows()) end = window_end(header, end - 1);
      const engine::Range rows{row_, std::min({end, row_ + piece_samples * header.length, header.rows()})};
      pieces_.push_back({array_, rows, cost_});
      cost_ += opening_bytes + rows.size() * header.row_bytes();
      samples += 1 + rows.size() / header.length;
      rows_dealt_ += rows.size();
      row_ = rows.end;
    }
    return !pieces_.empty();
  }

  /// The ranks' shares follow one another.
  std::span<const Piece> share(std::uint64_t rank) const {
    const auto boundary = [&](std::uint64_t index) {
      return std::ranges::lower_bound(pieces_, cost_ * index / ranks_, {}, &Piece::start);
    };
    return {boundary(rank), boundary(rank + 1)};
  }
  std::span<const Piece> pieces() const { return pieces_; }
  std::uint64_t rows_dealt() const { return rows_dealt_; }

 private:
  const std::vector<Findings::Array>& arrays_;
  std::uint64_t ranks_;
  std::uint64_t array_ = 0;
  std::uint64_t row_ = 0;
  std::vector<Piece> pieces_;
  std::uint64_t cost_ = 0;
  std::uint64_t rows_dealt_ = 0;
};

/// Checks pieces on one thread.
class Checker {
 public:
  Checker(const FileList& files, const Findings& findings, WindowCache& windows, Retries& retries)
      : files_(files), findings_(findings), reader_(windows, retries) {}

  Flaws check(const Piece& piece) {
    const ArrayHeader& header = findings_.arrays[piece.array].header;
    Flaws flaws;
    for (std::uint64_t row = piece.rows.first; row < piece.rows.end;) {
      // A read stays within one window, so its failure is that of just the window's samples.
      std::uint64_t end = std::min(piece.rows.end, row + values_.size() / header.columns);
      if (header.offset == ArrayHeader::encoded) end = std::min(end, window_end(header, row));
      if (const std::optional<std::string> failure = read(piece.array, {row, end})) {
        const engine::Range sample{row / header.length, row / header.length + 1};
        flaws.push_back({piece.array,
                         header.offset == ArrayHeader::encoded ? header.window_of(row).samples : sample,
                         *failure});
      } else {
        find_bad_values(piece.array, {row, end}, flaws);
      }
      row = flaws.empty() ? end : std::max(end, flaws.back().samples.end * header.length);
    }
    return flaws;
  }

 private:
  /// Gives the reason if the rows cannot be decoded.
  std::optional<std::string> read(std::uint64_t number, engine::Range rows) {
    const Findings::Array& array = findings_.arrays[number];
    const auto place = [&] {
      return ArrayPlace{files_.path(array.file),
                        array.stamp,
                        data_formats()[array.format],
                        std::string(findings_.names[number]),
                        array.header,
                        files_.selection(array.file),
                        findings_.annex(number).index};
    };
    const engine::Vigil vigil([&] { return "reading " + files_.path(array.file).string(); });
    try {
      reader_.read(number, place, rows, engine::ElementType::float64,
                   std::as_writable_bytes(std::span(values_).first(rows.size() * array.header.columns)));
      return std::nullopt;
    } catch (const StorageError& error) {
      throw Error(fmt::format("{}: {}", files_.path(array.file).string(), error.what()));
    } catch (const Error& error) {
      return error.what();
    }
  }

  void find_bad_values(std::uint64_t array, engine::Range rows, Flaws& flaws) const {
    const ArrayHeader& header = findings_.arrays[array].header;
    const double* const end = values_.data() + rows.size() * header.columns;
    for (std::uint64_t row = rows.first; row < rows.end;) {
      const double* const bad =
          std::find_if(&values_[(row - rows.first) * header.columns], end,
                       [](double value) { return !(std::fabs(value) <= limits::magnitude); });
      if (bad == end) return;
      const auto index = static_cast<std::uint64_t>(bad - values_.data());
      row = rows.first + index / header.columns;
      std::string fault = fmt::format("{:g}, beyond the limit of {:g}", *bad, limits::magnitude);
      if (!std::isfinite(*bad)) fault = std::isnan(*bad) ? "NaN" : "infinite";
      const std::uint64_t sample = row / header.length;
      flaws.push_back({array,
                       {sample, sample + 1},
                       fmt::format("row {}, column {} (counted from 0) is {}", row % header.length,
                                   index % header.columns, fault)});
      row = (sample + 1) * header.length;
    }
  }

  const FileList& files_;
  const Findings& findings_;
  SteadyReader reader_;
  std::vector<double> values_ = std::vector<double>(buffer_bytes / sizeof(double));
};

Flaws check_pieces(engine::Context& context, std::span<const Piece> pieces, std::deque<Checker>& checkers) {
  std::vector<Flaws> found(pieces.size());
  std::atomic<std::size_t> next = 0;
  const auto work = [&](Checker& checker) {
    try {
      for (std::size_t i = next++; i < pieces.size(); i = next++) {
        context.check_cancelled();
        found[i] = checker.check(pieces[i]);
      }
    } catch (...) {
      next = pieces.size();
      throw;
    }
  };
  if (checkers.size() == 1 || pieces.size() <= 1) {
    work(checkers.front());
  } else {
    context.job().runtime.in_arena(/*reads=*/true, [&] {
      tbb::task_group group;
      for (Checker& checker : checkers) group.run([&] { work(checker); });
      group.wait();
    });
  }
  Flaws all;
  for (const Flaws& flaws : found) all.insert(all.end(), flaws.begin(), flaws.end());
  return all;
}

engine::Budget::Plan plan_check(engine::Context& context, const engine::Needs& needs) {
  try {
    return context.budget().plan(needs, context.job().runtime.threads());
  } catch (const Error& error) {
    throw Error(
        fmt::format("{} That is for the check of --on-error skip alone, and the work after it may need "
                    "more; --dry-run with a larger --memory shows that plan without reading rows.",
                    error.what()));
  }
}

/// Enters what the ranks have found in one round.
void record(std::span<const Piece> pieces, std::vector<Flaws> by_rank, Findings& findings) {
  Flaws fresh;
  for (Flaws& flaws : by_rank) {
    for (Findings::Flaw& flaw : flaws) {
      // Several pieces may find fault with one sample; the first has the say.
      const std::span<const Findings::Flaw> before =
          !fresh.empty() && fresh.back().array == flaw.array ? fresh : findings.flaws_of(flaw.array);
      if (before.empty() || before.back().samples.end <= flaw.samples.first) fresh.push_back(std::move(flaw));
    }
  }
  const auto middle = findings.flaws.insert(findings.flaws.end(), fresh.begin(), fresh.end());
  std::ranges::inplace_merge(findings.flaws, middle, {}, &Findings::Flaw::array);
  for (const Piece& piece : pieces) {
    findings.arrays[piece.array].checked_rows = piece.rows.end;
    findings.arrays[piece.array].cached = false;
  }
}

}  // namespace

void check_rows(engine::Context& context, const FileList& files, Retries& retries, engine::Needs held,
                Findings& findings, const std::function<void()>& save) {
  engine::Communicator& ranks = context.ranks();
  std::uint64_t rows = 0;
  engine::Need decoding;
  for (const Findings::Array& array : findings.arrays) {
    if (array.unchecked_rows() == 0) continue;
    rows += array.unchecked_rows();
    if (array.header.decoding_bytes() <= decoding.bytes_per_thread) continue;
    decoding = {"decoding of " + files.path(array.file).string(), 0, array.header.decoding_bytes()};
  }
  if (rows == 0) return;
  held.push_back(decoding);
  held.push_back({"checking of rows", 0, buffer_bytes + stack_bytes});
  engine::Budget::Plan plan;
  ranks.together([&] { plan = plan_check(context, held); });

  WindowCache windows;
  std::deque<Checker> checkers;
  while (checkers.size() < plan.threads) checkers.emplace_back(files, findings, windows, retries);
  const engine::Stopwatch clock;
  double saved = 0;
  bool lengthy = false;
  for (Rounds rounds(findings, static_cast<std::uint64_t>(ranks.size())); rounds.next();) {
    Flaws mine;
    try {
      ranks.together([&] {
        mine = check_pieces(context, rounds.share(static_cast<std::uint64_t>(ranks.rank())), checkers);
      });
    } catch (const Error&) {
      save();
      throw;
    }
    record(rounds.pieces(), ranks.gather(std::move(mine)), findings);
    require_catalog_fits(context, findings.bytes());
    if (clock.seconds() >= saved + seconds_between_saves) {
      save();
      saved = clock.seconds();
    }
    lengthy = lengthy || rounds.rows_dealt() < rows;
    if (lengthy) context.progress({"check", "rows", rounds.rows_dealt(), rows, clock.seconds()});
  }
}

}  // namespace mixtide::io
