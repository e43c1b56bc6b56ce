#pragma once

#include <functional>

#include "cursor.hpp"
#include "elements.hpp"

namespace mixtide::io::kaldi {

/// A matrix or a vector in a file. A vector is one column.
struct StoredMatrix {
  /// Kaldi calls the last three CM, CM2 and CM3.
  enum class Form : std::uint8_t { plain, text, quartiles, two_bytes, one_byte };

  Form form = Form::plain;
  Element element;  ///< Of the values that MatrixReader gives.
  bool is_vector = false;
  std::uint64_t rows = 0;
  std::uint64_t columns = 0;
  std::uint64_t start = 0;  ///< Of what follows its header.
  float least = 0;          ///< With `range`, the scale of compressed values.
  float range = 0;
};

/// Reads the header, and moves past the values. `heartbeat` is called now and then within long text.
StoredMatrix pass_matrix(
    Cursor& cursor, bool binary, const std::function<void()>& heartbeat = [] {});

/// Likewise for a symmetric matrix of `size` rows, which is stored as its lower triangle, row by row. The
/// result is a vector of those values.
StoredMatrix pass_triangle(Cursor& cursor, bool binary, std::uint64_t size);

class MatrixReader {
 public:
  MatrixReader(const File& file, const StoredMatrix& matrix) : matrix_(matrix), cursor_(file, matrix.start) {}

  /// Writes those values row by row. Text is fastest if each call goes on from the last.
  void read(engine::Range rows, engine::Range columns, std::byte* out);

 private:
  void read_text(engine::Range rows, engine::Range columns, std::byte* out);
  void read_quartiles(engine::Range rows, engine::Range columns, std::byte* out);

  StoredMatrix matrix_;
  Cursor cursor_;
  std::uint64_t text_values_ = 0;  ///< How many lie before the cursor.
};

}  // namespace mixtide::io::kaldi
