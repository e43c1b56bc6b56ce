#include "array_choice.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>

#include <mixtide/error.hpp>

namespace mixtide::io {

std::string rooted_name(const std::string& dataset) {
  return dataset.starts_with('/') ? dataset : "/" + dataset;
}

bool matches_dataset(const std::string& name, const std::string& dataset) {
  if (!is_pattern(dataset)) return rooted_name(name) == rooted_name(dataset);
  return ::fnmatch(rooted_name(dataset).c_str(), rooted_name(name).c_str(), 0) == 0;
}

void ArraySurvey::add(const std::string& name) {
  if (++count_ <= 8) names_.push_back(name);
  const auto ends_name = [&](std::string_view usual) { return name.ends_with(usual); };
  if (std::ranges::any_of(usual_array_names, ends_name) && ++usual_count_ == 1) usual_ = name;
}

std::string ArraySurvey::choice() const {
  if (decides()) return count_ == 1 ? names_.front() : usual_;
  if (count_ == 0) throw Error(text());
  throw Error(text() + "; choose with --dataset, in which * matches many, or for row weights with FILE:NAME");
}

void ArraySurvey::refuse(const std::string& dataset) const {
  throw Error(count_ == 0 ? text() : fmt::format("no array matches --dataset {}; {}", dataset, text()));
}

std::string ArraySurvey::text() const {
  if (count_ == 0) return "it holds no array of numbers";
  return fmt::format("it holds {}{}", fmt::join(names_, ", "),
                     count_ > names_.size() ? fmt::format(" and {} more", count_ - names_.size()) : "");
}

}  // namespace mixtide::io
