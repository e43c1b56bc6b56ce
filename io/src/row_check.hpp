#pragma once

#include <functional>

#include "file_list.hpp"
#include "findings.hpp"
#include "retries.hpp"

namespace mixtide::io {

/// Collective. Reads all rows of the arrays that are not checked yet, shared out over the ranks and their
/// threads, and adds a flaw for each sample that cannot be decoded or holds an unusable value. The flaws do
/// not depend on how the work was shared. `held` is the memory that the scan holds meanwhile.
/// `save` is called with `findings` up to date: now and then, and when the check ends early.
void check_rows(engine::Context& context, const FileList& files, Retries& retries, engine::Needs held,
                Findings& findings, const std::function<void()>& save);

}  // namespace mixtide::io
