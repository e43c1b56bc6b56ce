#include "row_feed.hpp"

#include <algorithm>

#include <mixtide/engine/checked_read.hpp>

#include "resources.hpp"

namespace mixtide::app {

RowFeed::RowFeed(Session& session, const Input& input, const RunOptions& run)
    : budget_(Resources::of(session).runtime().budget()) {
  if (session.ranks() > 1) throw UsageError("rows are fed on one rank alone");
  engine::Communicator alone;
  engine::Job job{Resources::of(session).runtime(), run.observer, nullptr, run.stop};
  engine::Context context(job, alone);
  data_ = std::make_unique<Data>(context, input, run, ListUse{.takes_weights = true});
}

void RowFeed::read(engine::Range rows, std::span<std::byte> out) {
  const engine::Catalog& catalog = data_->catalog();
  if (rows.first > rows.end || rows.end > catalog.rows() || out.size() != rows.size() * catalog.row_bytes())
    throw UsageError("the rows to read lie outside the data, or do not fit their buffer");
  const std::lock_guard lock(mutex_);
  if (!reader_) {
    plan_ = budget_.plan(data_->source().needs(), 1);
    reader_ = data_->source().open();
  }
  // Readers plan for a block at a time.
  const std::size_t step = engine::default_block_rows(catalog.columns());
  for (std::uint64_t row = rows.first; row < rows.end;) {
    const std::size_t entry = catalog.entry_of_row(row);
    const engine::Range held = catalog.entry_rows(entry);
    const std::uint64_t count = std::min({rows.end, held.end, row + step}) - row;
    engine::read_checked(data_->source(), *reader_, entry, {row - held.first, row - held.first + count},
                         out.subspan((row - rows.first) * catalog.row_bytes(), count * catalog.row_bytes()));
    row += count;
  }
}

}  // namespace mixtide::app
