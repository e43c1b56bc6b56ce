#include <mixtide/experimental.hpp>

#include "call.hpp"

namespace mixtide::experimental {
namespace {

class CustomKernel : public engine::SumKernel {
 public:
  CustomKernel(const Pass& pass, std::size_t sums, std::size_t threads)
      : pass_(pass), sums_(sums), scratch_(threads) {}

  static engine::Needs needs(const Pass& pass, std::size_t sums, std::size_t block_values) {
    return {{"sums", sums * (engine::ExactSums::bytes_per_sum + 2 * sizeof(double)), sums * sizeof(double)},
            {"rows in float64", 0, block_values * sizeof(double)},
            {pass.name, 0, pass.bytes_per_thread}};
  }

  void process(std::size_t worker, std::span<const engine::Block> batch) override {
    Scratch& scratch = scratch_[worker];
    for (const engine::Block& block : batch) {
      block.visit(
          [&](const auto* values) { scratch.values.assign(values, values + block.rows * block.columns); });
      scratch.terms.assign(sums_.size(), 0);
      pass_.accumulate({block.first_row, block.rows, block.columns, scratch.values}, scratch.terms);
      sums_.add(0, scratch.terms);
    }
  }

  engine::ExactSums reduce(engine::Communicator& ranks) override {
    sums_.allreduce(ranks);
    return std::move(sums_);
  }

 private:
  struct Scratch {
    std::vector<double> values;
    std::vector<double> terms;
  };

  const Pass& pass_;
  engine::ExactSums sums_;
  std::vector<Scratch> scratch_;
};

bool agree_to_repeat(engine::Communicator& ranks, bool mine) {
  const std::int64_t votes = ranks.sum(mine ? 1 : 0);
  if (votes != 0 && votes != ranks.size()) throw Error("the ranks disagree on whether to repeat the pass");
  return mine;
}

}  // namespace

PassResult run_pass(Session& session, const Input& input, const Pass& pass, const RunOptions& run) {
  if (!pass.sums || !pass.accumulate) throw UsageError("a pass needs both `sums` and `accumulate`");
  if (!run.output.empty()) throw UsageError("a pass writes no output file");
  std::size_t count = 0;
  app::Call call({app::Resources::of(session)}, input, run,
                 [&](const app::Data& data, std::size_t block_rows) {
                   constexpr std::size_t most_sums = std::size_t{1} << 40;  // Their bytes must not overflow.
                   count = pass.sums(data.catalog().columns());
                   if (count > most_sums) throw UsageError("a pass can have at most 2^40 sums");
                   return app::Demand{CustomKernel::needs(pass, count, block_rows * data.catalog().columns()),
                                      std::nullopt, static_cast<bool>(pass.repeat)};
                 });
  PassResult result;
  call.then(pass.name, [&](engine::Context& context) {
    result.totals.resize(count);
    do {
      CustomKernel kernel(pass, count, call.dataset().threads());
      const engine::ExactSums sums = engine::reduce_blocks(context, call.dataset(), {pass.name}, kernel);
      for (std::size_t i = 0; i < count; ++i) result.totals[i] = sums[i];
    } while (agree_to_repeat(context.ranks(), pass.repeat && pass.repeat(result.totals)));
  });
  result.report = call.run();
  return result;
}

}  // namespace mixtide::experimental
