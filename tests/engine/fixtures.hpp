#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include <mixtide/engine/pass.hpp>

namespace mixtide::engine {

/// The message of the `Thrown` that `work` throws.
template <class Thrown = Error>
std::string message_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Thrown& error) {
    return error.what();
  }
  return "nothing was thrown";
}

inline ::testing::AssertionResult has(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << '"' << part << "\" is not in \"" << text << '"';
}

/// Waits for another thread; false if that takes so long that it is not going to happen.
inline bool eventually(const std::function<bool()>& condition) {
  const Stopwatch clock;
  while (!condition()) {
    if (clock.seconds() > 30) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

/// Entries named "file N" whose values are computed as they are read.
class FormulaSource : public Source {
 public:
  static constexpr std::size_t columns = 3;
  static double value(std::uint64_t row, std::size_t column) {
    return static_cast<double>(row * columns + column) / 7;
  }

  explicit FormulaSource(const std::vector<std::uint64_t>& lengths) {
    for (const std::uint64_t rows : lengths) shape.add(rows);
  }

  const Catalog& catalog() const override { return shape; }
  std::unique_ptr<Reader> open() const override { return std::make_unique<FormulaReader>(*this); }
  std::string describe(std::size_t entry) const override { return "file " + std::to_string(entry); }
  std::string key(std::uint64_t sample) const override { return std::to_string(sample); }
  Needs needs() const override { return {}; }
  std::optional<Range> local_rows() const override { return local; }

  Catalog shape{columns, ElementType::float64};
  std::optional<Range> local;
  /// Sees each row as it is read, and may change it or throw.
  std::function<void(std::uint64_t, double*)> on_row = [](std::uint64_t, double*) {};
  mutable std::atomic<std::uint64_t> rows_read = 0;

 private:
  struct FormulaReader : Reader {
    explicit FormulaReader(const FormulaSource& owner) : source(owner) {}
    void read(std::size_t entry, Range rows, std::span<std::byte> out) override {
      const Range held = source.shape.entry_rows(entry);
      if (rows.end > held.size() || out.size() != rows.size() * source.shape.row_bytes()) {
        throw Error("a read does not match its entry or its buffer");
      }
      auto* values = reinterpret_cast<double*>(out.data());
      for (std::uint64_t row = held.first + rows.first; row < held.first + rows.end; ++row) {
        if (source.local && !source.local->contains(row)) throw Error("a row of another rank was read");
        for (std::size_t column = 0; column < columns; ++column) values[column] = value(row, column);
        source.on_row(row, values);
        values += columns;
        ++source.rows_read;
      }
    }
    const FormulaSource& source;
  };
};

/// Sums of the columns, rounded within each block as real kernels round, and then the number of rows.
class ColumnSums : public SumKernel {
 public:
  void process(std::size_t /*worker*/, std::span<const Block> batch) override {
    for (const Block& block : batch) {
      before(block);
      std::vector<double> partial(block.columns);
      block.visit([&](const auto* values) {
        for (std::size_t i = 0; i < block.rows * block.columns; ++i) partial[i % block.columns] += values[i];
      });
      partial.push_back(static_cast<double>(block.rows));
      sums.add(0, partial);
    }
  }

  ExactSums reduce(Communicator& ranks) override {
    sums.allreduce(ranks);
    return std::move(sums);
  }

  ExactSums sums{FormulaSource::columns + 1};
  std::function<void(const Block&)> before = [](const Block&) {};
};

inline std::vector<double> values_of(const ExactSums& sums) {
  std::vector<double> values(sums.size());
  for (std::size_t i = 0; i < sums.size(); ++i) values[i] = sums[i];
  return values;
}

inline std::vector<double> sum_columns(Context& context, Dataset& data) {
  ColumnSums kernel;
  return values_of(reduce_blocks(context, data, {"sum"}, kernel));
}

/// What ColumnSums must give for a FormulaSource, by plain loops and integers.
inline std::vector<double> expected_sums(std::uint64_t rows, std::size_t block_rows) {
  std::vector<double> sums;
  for (std::size_t column = 0; column < FormulaSource::columns; ++column) {
    __int128_t total = 0;
    for (std::uint64_t first = 0; first < rows; first += block_rows) {
      double partial = 0;
      for (std::uint64_t row = first; row < std::min(first + block_rows, rows); ++row) {
        partial += FormulaSource::value(row, column);
      }
      total += static_cast<__int128_t>(partial * 0x1p60);
    }
    sums.push_back(static_cast<double>(total) * 0x1p-60);
  }
  sums.push_back(static_cast<double>(rows));
  return sums;
}

}  // namespace mixtide::engine
