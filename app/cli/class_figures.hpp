#pragma once

#include <string>

#include <mixtide/classifier.hpp>

#include "figures.hpp"

namespace mixtide::cli {

/// Whether there is a file of labels that the view has no use for.
inline bool has_idle_labels(const Files& files) {
  return !files.labels.empty() && !files.view.stratify && files.view.holdout_by != Unit::label;
}

/// Its labels, their priors and its shape.
void add_classifier(Figures& figures, const Classifier& model);
/// A value, and as KEY_error how far it may be from the exact one.
void add_bounded(Figures& figures, const std::string& key, double value, double error);
/// Each key begins with `prefix`.
void add_class_measures(Figures& figures, const std::string& prefix, const ClassMeasures& measures,
                        std::size_t labels);

/// For people, only if it is short.
template <class List>
void add_by_label(Figures& figures, const std::string& key, const List& list) {
  if (list.size() <= 20) {
    figures.add(key, list);
  } else {
    figures.add_detail(key, list);
  }
}

}  // namespace mixtide::cli
