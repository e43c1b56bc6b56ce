#pragma once

#include <stdexcept>

namespace mixtide {

/// A failure whose message names the cause and, where there is one, the remedy. Exit status 1.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Options that are wrong whatever the data. Exit status 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// Work that was cancelled before it finished. Exit status 75.
class Stopped : public Error {
 public:
  using Error::Error;
};

}  // namespace mixtide
