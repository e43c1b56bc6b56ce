#pragma once

#include <string>
#include <string_view>

/// Text from users' files, made fit for the places where it is written.
namespace mixtide::io {

/// One cell of a CSV file, quoted as in RFC 4180 where that is needed. Text that a spreadsheet would run as a
/// formula gets a leading apostrophe; a number does not.
std::string csv_cell(std::string_view text);

/// A relative path that cannot lead out of the folder it is appended to. An ordinary one is unchanged. A
/// leading / becomes _root_/ and .. becomes _up_; parts that are empty or . are dropped.
std::string safe_name(std::string_view path);

}  // namespace mixtide::io
