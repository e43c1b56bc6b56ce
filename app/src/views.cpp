#include "views.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "graph_call.hpp"
#include "labels.hpp"

#include <mixtide/algorithms/column_runs.hpp>

namespace mixtide::app {
namespace {

using engine::Choice;

/// Streams of the view's seed. Models and split files depend on these numbers.
enum Purpose : std::uint8_t { holdout_stream, quota_stream, subsample_stream, shuffle_stream };

std::string unit_name(Unit unit) {
  return unit == Unit::row ? "row" : unit == Unit::sample ? "sample" : "label";
}

/// The nearest whole number, but at least one.
std::uint64_t share_of(std::uint64_t total, double fraction) {
  return std::max<std::uint64_t>(
      static_cast<std::uint64_t>(std::llround(fraction * static_cast<double>(total))), 1);
}

std::vector<std::uint64_t> members_of(const Choice& choice) {
  std::vector<std::uint64_t> members(choice.count());
  std::iota(members.begin(), members.end(), 0);
  choice.find(members);
  return members;
}

/// Narrows views of one source as the options say.
class Narrower {
 public:
  Narrower(const engine::Context& context, const Whole& whole, const View& view)
      : context_(context), whole_(whole), view_(view), catalog_(whole.source.catalog()), random_(view.seed) {}

  Parts parts(bool takes_both) {
    choose_columns();
    if (view_.holdout > 0) hold_out(takes_both);
    if (view_.subsample_count > 0 || view_.subsample_fraction > 0) subsample();
    if (parts_.provenance.size() > (view_.columns.empty() ? 0 : 1))
      parts_.provenance["split_seed"] = fmt::to_string(view_.seed);
    return std::move(parts_);
  }

 private:
  void choose_columns() {
    for (const std::size_t column : view_.columns) {
      if (column < catalog_.columns()) continue;
      throw Error(fmt::format("--columns names column {}, but {} has {}, counted from 0", column, whole_.name,
                              counted(catalog_.columns(), "column")));
    }
    if (!view_.columns.empty()) parts_.provenance["columns"] = algorithms::runs_of_columns(view_.columns);
    parts_.used.emplace(whole_.source, view_.columns);
  }

  void hold_out(bool takes_both) {
    const bool several = has_samples() && catalog_.samples() > 1;
    const Unit unit = view_.holdout_by.value_or(several ? Unit::sample : Unit::row);
    require_unit(view_.stratify ? Unit::label : unit);
    make_room(2 * catalog_.samples());
    if (unit == Unit::label || view_.stratify) number_labels();
    const std::vector<Choice> held = choose_held(unit);
    std::vector<Choice> kept;
    for (const Choice& choice : held) kept.push_back(choice.rest());

    const bool uses_held = view_.part == Part::holdout;
    if (takes_both && !uses_held) parts_.holdout = side(unit, held, "the hold-out");
    parts_.used = uses_held ? side(unit, held, "the hold-out") : side(unit, kept, "the training part");
    parts_.provenance.insert({{"holdout", fmt::to_string(view_.holdout)},
                              {"holdout_by", unit_name(unit)},
                              {"part", uses_held ? "holdout" : "train"}});
    if (view_.stratify) parts_.provenance["stratify"] = "yes";
  }

  /// One choice among all units, or with stratification one among those of each label.
  std::vector<Choice> choose_held(Unit unit) const {
    const std::uint64_t total = unit == Unit::row      ? catalog_.rows()
                                : unit == Unit::sample ? catalog_.samples()
                                                       : labels_;
    if (total < 2) {
      throw Error(fmt::format("{} has only one {}, which cannot be both held out and trained on{}",
                              whole_.name, unit_name(unit),
                              unit == Unit::row ? "" : "; try --holdout-by row"));
    }
    const std::uint64_t count = std::min(share_of(total, view_.holdout), total - 1);
    const engine::Random random = random_.stream(holdout_stream);
    if (!view_.stratify) return {Choice(total, count, random)};

    std::vector<std::uint64_t> sizes(labels_);
    for (std::uint64_t sample = 0; sample < catalog_.samples(); ++sample)
      sizes[label_of_[sample]] += unit == Unit::row ? catalog_.sample_rows(sample).size() : 1;
    // Rounding the running total keeps each label within one unit of its share, and the sum exact.
    const std::uint64_t phase = random_.stream(quota_stream).below(total, 0);
    std::vector<Choice> choices;
    __uint128_t owed = phase;
    for (const std::uint64_t size : sizes) {
      owed += static_cast<__uint128_t>(size) * count;
      choices.emplace_back(size, static_cast<std::uint64_t>(owed / total), random.stream(choices.size()));
      owed %= total;
    }
    return choices;
  }

  engine::View side(Unit unit, const std::vector<Choice>& choices, std::string_view name) const {
    if (unit == Unit::row) return parts_.used->with_rows(choices, label_of_);
    if (label_of_.empty()) return with_some_rows(parts_.used->with_samples(members_of(choices[0])), name);
    std::vector<std::uint64_t> samples;
    std::vector<std::uint64_t> passed(labels_);
    for (std::uint64_t sample = 0; sample < catalog_.samples(); ++sample) {
      const std::uint32_t label = label_of_[sample];
      if (unit == Unit::label ? choices[0].contains(label) : choices[label].contains(passed[label]++))
        samples.push_back(sample);
    }
    return with_some_rows(parts_.used->with_samples(samples), name);
  }

  void subsample() {
    const Unit unit = view_.subsample_by.value_or(Unit::row);
    require_unit(unit);
    const engine::Catalog& wider = parts_.used->catalog();
    const std::uint64_t total = unit == Unit::row ? wider.rows() : wider.samples();
    const bool by_count = view_.subsample_count > 0;
    const std::uint64_t wanted = by_count ? view_.subsample_count : share_of(total, view_.subsample_fraction);
    if (wanted > total) {
      context_.warn(fmt::format("--subsample is {}, but there {} only {}; all are used", wanted,
                                total == 1 ? "is" : "are", counted(total, unit_name(unit))));
    }
    const Choice choice(total, std::min(wanted, total), random_.stream(subsample_stream));
    make_room(unit == Unit::row ? wider.samples() : choice.count());
    parts_.used = unit == Unit::row
                      ? parts_.used->with_rows({choice})
                      : with_some_rows(parts_.used->with_samples(members_of(choice)), "the subsample");
    parts_.provenance["subsample"] =
        by_count ? fmt::to_string(view_.subsample_count) : fmt::format("{:#}", view_.subsample_fraction);
    parts_.provenance["subsample_by"] = unit_name(unit);
  }

  std::string name_of_label(std::uint64_t sample) const {
    return whole_.labels != nullptr ? whole_.labels->names()[whole_.labels->of_sample(sample)]
                                    : whole_.files->label(sample);
  }

  /// In alphabetical order, so that the order of a list does not decide which labels are held out.
  void number_labels() {
    if (whole_.labels != nullptr && !whole_.labels->per_sample()) {
      throw Error(fmt::format(
          "{} needs one label for each sample, but {} has one for each row.{}",
          view_.stratify ? "--stratify" : "--holdout-by label", whole_.labels->origin(),
          view_.stratify ? " Leave it out: a hold-out by row takes its share of every 64 rows." : ""));
    }
    std::map<std::string, std::uint32_t> numbers;
    for (std::uint64_t sample = 0; sample < catalog_.samples(); ++sample) {
      if (numbers.try_emplace(name_of_label(sample)).first->first.empty()) {
        throw Error(
            fmt::format("{} needs a label for every sample, but {} has none. Give a CSV list with a "
                        "column named speaker, subject_id, reference_id or label, and fill every cell.",
                        view_.stratify ? "--stratify" : "--holdout-by label", whole_.source.key(sample)));
      }
    }
    for (auto& number : numbers) number.second = labels_++;
    for (std::uint64_t sample = 0; sample < catalog_.samples(); ++sample) {
      label_of_.push_back(numbers.at(name_of_label(sample)));
      parts_.labels = engine::Random(parts_.labels).bits(label_of_.back());
    }
  }

  engine::View with_some_rows(engine::View view, std::string_view name) const {
    if (view.catalog().rows() > 0) return view;
    throw Error(fmt::format("{}: all samples of {} are empty; choose by row, or another --split-seed",
                            whole_.name, name));
  }

  /// An array has samples only if it is cut into them.
  bool has_samples() const { return whole_.files != nullptr || catalog_.samples() > catalog_.entries(); }

  void require_unit(Unit unit) const {
    if (unit == Unit::row || (unit == Unit::sample ? has_samples() : whole_.files != nullptr)) return;
    throw UsageError("an array has no samples or labels; choose by row");
  }

  /// Refuses a large view before it is made. A small one is left to the plan, whose refusal knows all needs.
  void make_room(std::uint64_t samples) const {
    const std::uint64_t held = (parts_.holdout ? parts_.holdout->bytes() : 0) + parts_.used->bytes();
    const std::uint64_t bytes = held + samples * (engine::View::bytes_per_sample + 12);
    if (bytes < 4 << 20) return;
    engine::Needs needs = whole_.source.needs();
    needs.push_back({"view", bytes});
    context_.budget().plan(needs, 1);
  }

  const engine::Context& context_;
  const Whole& whole_;
  const View& view_;
  const engine::Catalog& catalog_;
  engine::Random random_;
  Parts parts_;
  std::uint32_t labels_ = 0;
  std::vector<std::uint32_t> label_of_;  ///< By sample; empty unless labels decide something.
};

void refuse_view_if(bool wrong, const std::string& message) {
  if (wrong) throw UsageError(message);
}

}  // namespace

void check_view(const View& view, bool takes_both) {
  std::vector<std::size_t> columns = view.columns;
  std::ranges::sort(columns);
  if (const auto twice = std::ranges::adjacent_find(columns); twice != columns.end())
    throw UsageError(fmt::format("--columns names column {} twice", *twice));

  refuse_view_if(
      !(view.holdout >= 0 && view.holdout < 1),
      fmt::format("--holdout takes a fraction between 0 and 1, such as 0.1, not {}", view.holdout));
  if (view.holdout == 0) {
    refuse_view_if(view.part.has_value(), "--part needs --holdout F");
    refuse_view_if(view.holdout_by.has_value(), "--holdout-by needs --holdout F");
    refuse_view_if(view.stratify, "--stratify needs --holdout F");
  }
  refuse_view_if(view.holdout > 0 && !view.part && !takes_both,
                 "--holdout makes two parts; say which to use with --part train or --part holdout");
  refuse_view_if(view.stratify && view.holdout_by == Unit::label,
                 "--stratify holds out some of each label, and --holdout-by label whole labels; choose one");

  refuse_view_if(!(view.subsample_fraction >= 0 && view.subsample_fraction <= 1),
                 fmt::format("--subsample takes a count, or a fraction of at most 1.0, not {}",
                             view.subsample_fraction));
  refuse_view_if(view.subsample_count > 0 && view.subsample_fraction > 0,
                 "--subsample takes a count or a fraction, not both");
  refuse_view_if(view.subsample_by && view.subsample_count == 0 && view.subsample_fraction == 0,
                 "--subsample-by needs --subsample");
  refuse_view_if(view.subsample_by == Unit::label, "--subsample-by takes row or sample");
}

const View& view_of(const Input& input) {
  return std::visit([](const auto& source) -> const View& { return source.view; }, input.source);
}

engine::Random shuffle_random(const View& view) { return engine::Random(view.seed).stream(shuffle_stream); }

bool narrows(const View& view) {
  return !view.columns.empty() || view.holdout > 0 || view.subsample_count > 0 || view.subsample_fraction > 0;
}

Parts take_view(const engine::Context& context, const Whole& whole, const View& view, bool takes_both) {
  return narrows(view) ? Narrower(context, whole, view).parts(takes_both) : Parts();
}

Provenance identity_of(const Parts& parts) {
  Provenance identity;
  for (const std::string name :
       {"columns", "holdout", "holdout_by", "stratify", "part", "subsample", "subsample_by", "split_seed"}) {
    std::string flag = "--" + name;
    std::ranges::replace(flag, '_', '-');
    identity[flag] = parts.provenance.contains(name) ? parts.provenance.at(name) : "none";
  }
  if (parts.labels != 0) identity["the samples' labels"] = fmt::format("{:016x}", parts.labels);
  return identity;
}

}  // namespace mixtide::app
