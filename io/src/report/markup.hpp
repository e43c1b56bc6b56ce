#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace mixtide::io::report {

/// Markup, as opposed to text: a plain string that a function of this folder takes is always escaped.
struct Html {
  std::string source;

  Html& operator+=(const Html& more) {
    source += more.source;
    return *this;
  }
  friend Html operator+(Html first, const Html& second) { return first += second; }
};

/// Fit for an element or a quoted attribute. Bytes that are not UTF-8, and characters that control a terminal
/// or the direction of writing, are spelt out as \xNN.
Html text(std::string_view plain);

/// `opening` is the program's own name and attributes, such as `td class="number"`.
Html element(std::string_view opening, const Html& content);
inline Html element(std::string_view opening, std::string_view plain) {
  return element(opening, text(plain));
}

/// "6.08%", "0.00120%", "100%".
std::string percent(double fraction);
/// "1,234,567".
std::string grouped(std::uint64_t count);
/// "1 file", "2,000 files".
std::string count_of(std::uint64_t count, std::string_view noun);
/// With a true minus sign.
std::string number(double value, int digits = 4);
/// "0.25 s", "3 min 20 s", "2 h 05 min".
std::string duration(double seconds);

}  // namespace mixtide::io::report
