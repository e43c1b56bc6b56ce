#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace mixtide::io {

/// The nearest float64 to a decimal number, also with a plus sign, a typographic minus, a decimal comma or
/// Fortran's D for the exponent. "nan" and "inf" count as numbers.
std::optional<double> parse_decimal(std::string_view word);

/// Whether it is a number, or one as a spreadsheet shows it: (1.5), 1.5-, 15%, $1.5 or <0.1.
bool resembles_number(std::string_view word);

/// In quotation marks and fit for a message: short, with control characters and broken UTF-8 escaped.
std::string excerpt(std::string_view text);

}  // namespace mixtide::io
