#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

#include "format.hpp"
#include "stored_numbers.hpp"
#include "text.hpp"

namespace mixtide::io {
namespace {

constexpr std::array<std::string_view, 4> htk_extensions = {".htk", ".mfc", ".plp", ".fbk"};

/// The header has no signature, so only its agreement with the file's size tells the format.
struct HtkHeader {
  static constexpr std::uint64_t bytes = 12;
  enum Kind : int { waveform = 0, integer_reflections = 5, discrete = 10, last = 12 };
  /// A compressed file begins with a scale and a shift for each column, which count as so many frames.
  static constexpr int frames_of_scales = 4;

  HtkHeader(std::string_view text, std::endian byte_order)
      : order(byte_order),
        frames(stored_number<std::int32_t>(text.data(), order)),
        period(stored_number<std::int32_t>(&text[4], order)),
        frame_bytes(stored_number<std::int16_t>(&text[8], order)),
        code(stored_number<std::uint16_t>(&text[10], order)) {}

  int kind() const { return code & 077; }
  bool compressed() const { return (code & 02000) != 0; }
  bool has_checksum() const { return (code & 010000) != 0; }
  bool holds_features() const {
    return kind() != waveform && kind() != integer_reflections && kind() != discrete;
  }
  int value_bytes() const { return compressed() || !holds_features() ? 2 : 4; }
  bool plausible() const {
    return frames >= (compressed() ? frames_of_scales : 0) && period >= 0 && frame_bytes > 0 &&
           frame_bytes % value_bytes() == 0 && kind() <= last;
  }
  std::uint64_t file_bytes() const {
    return bytes + static_cast<std::uint64_t>(frames * frame_bytes) + (has_checksum() ? 2 : 0);
  }

  std::endian order;
  std::int64_t frames;
  std::int64_t period;
  std::int64_t frame_bytes;
  int code;
};

/// A file of the wrong size counts only by its name.
std::optional<HtkHeader> htk_header(const File& file) {
  const std::string text = file.text(0, HtkHeader::bytes);
  if (text.size() < HtkHeader::bytes) return std::nullopt;
  for (const std::endian order : {std::endian::big, std::endian::little}) {
    const HtkHeader header(text, order);
    if (header.plausible() && header.file_bytes() == file.size()) return header;
  }
  const HtkHeader usual(text, std::endian::big);
  const bool named = std::ranges::count(htk_extensions, lower_case(file.path().extension())) > 0;
  return named && usual.plausible() && text.find('\0') != std::string::npos ? std::optional(usual)
                                                                            : std::nullopt;
}

ArrayHeader htk_array(const File& file, const std::optional<HtkHeader>& htk) {
  if (!htk) throw Error("it is not an HTK file");
  file.require_bytes(0, htk->file_bytes());
  if (file.size() > htk->file_bytes()) {
    throw Error(fmt::format("it is damaged: it has {} bytes, but its HTK header calls for {}", file.size(),
                            htk->file_bytes()));
  }
  if (!htk->holds_features()) throw Error("it is an HTK file of a waveform or of integers, not of features");
  const std::array shape{
      static_cast<std::uint64_t>(htk->frames - (htk->compressed() ? HtkHeader::frames_of_scales : 0)),
      static_cast<std::uint64_t>(htk->frame_bytes / htk->value_bytes())};
  ArrayHeader header = ArrayHeader::of(
      shape, {Element::Kind::float32, !htk->compressed() && htk->order != std::endian::native});
  if (htk->compressed()) {
    header.plan_windows(1, 1, 0);
    header.decoder_bytes = header.window_bytes() + 2 * header.row_bytes();
  } else {
    header.offset = HtkHeader::bytes;
  }
  return header;
}

class CompressedHtkDecoder : public Decoder {
 public:
  CompressedHtkDecoder(const File& file, const std::optional<HtkHeader>& htk)
      : file_(file), header_(htk_array(file, htk)), order_(htk->order), scales_(2 * header_.row_bytes()) {
    file_.read(HtkHeader::bytes, scales_);
  }

  const ArrayHeader& header() const final { return header_; }

  void decode(const Window& window, std::span<std::byte> out) override {
    const std::size_t columns = header_.columns;
    codes_.resize(2 * window.rows.size() * columns);
    file_.read(HtkHeader::bytes + scales_.size() + 2 * window.rows.first * columns, codes_);
    for (std::size_t column = 0; column < columns; ++column) {
      const auto scale = stored_number<float>(&scales_[4 * column], order_);
      const auto shift = stored_number<float>(&scales_[4 * (columns + column)], order_);
      for (std::size_t i = column; 2 * i < codes_.size(); i += columns) {
        const float code = stored_number<std::int16_t>(&codes_[2 * i], order_);
        const float value = (code + shift) / scale;
        std::memcpy(&out[i * sizeof value], &value, sizeof value);
      }
    }
  }

 private:
  const File& file_;
  ArrayHeader header_;
  std::endian order_;
  std::vector<std::byte> scales_;
  std::vector<std::byte> codes_;
};

void scan_htk(const File& file, const Selection& selection, const Format::Found& found) {
  selection.require_rows_as_stored();
  found("", [&] { return htk_array(file, htk_header(file)); });
}

}  // namespace

extern const Format htk_format = {
    .name = "htk",
    .title = "an HTK file",
    .extensions = htk_extensions,
    .recognises = [](const File& file) { return htk_header(file).has_value(); },
    .scan = scan_htk,
    .open = [](const File& file, const ArrayPlace&) -> std::unique_ptr<Decoder> {
      return std::make_unique<CompressedHtkDecoder>(file, htk_header(file));
    }};

}  // namespace mixtide::io
