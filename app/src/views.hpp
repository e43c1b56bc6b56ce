#pragma once

#include <optional>
#include <string>

#include <mixtide/engine/view.hpp>
#include <mixtide/io/inputs.hpp>
#include <mixtide/mixtide.hpp>

namespace mixtide::app {

class Labels;

/// What a View makes of some data.
struct Parts {
  std::optional<engine::View> used = {};     ///< Nothing if it asks for the data as it is.
  std::optional<engine::View> holdout = {};  ///< Nothing unless it is to be scored or written as well.
  Provenance provenance = {};                ///< The options that apply, with their defaults settled.
  std::uint64_t labels = 0;                  ///< A hash of the labels, if they decide anything.
};

/// The data that a view is taken of.
struct Whole {
  const engine::Source& source;
  const io::Inputs* files = nullptr;  ///< The source, if it is files.
  std::string name;
  const Labels* labels = nullptr;  ///< In place of those of a list.
};

/// Throws UsageError for options that are out of range or at odds. `takes_both` says that the call has a use
/// for both sides of a hold-out, and so needs no View::part.
void check_view(const View& view, bool takes_both);

const View& view_of(const Input& input);

/// Whether labels decide which rows it has.
inline bool uses_labels(const View& view) { return view.stratify || view.holdout_by == Unit::label; }

/// Whether it leaves anything out, or could.
bool narrows(const View& view);

/// Reads nothing, and gives the same on every rank. Throws an Error if the data does not suit the view.
Parts take_view(const engine::Context& context, const Whole& whole, const View& view, bool takes_both);

/// For the order of a split's rows.
engine::Random shuffle_random(const View& view);

/// What a checkpoint must share with the parts: every option, given or not, as a flag.
Provenance identity_of(const Parts& parts);

}  // namespace mixtide::app
