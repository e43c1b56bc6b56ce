#pragma once

#include "cpu/kernels.hpp"
#include "src/shortlist_kernels.hpp"

namespace mixtide::algorithms::cpu {

/// For a diagonal, tied or full mixture. Blocks have at most `block_rows` rows.
std::unique_ptr<engine::SumKernel> make_list_kernel(const Setting& setting, const GmmModel& model,
                                                    const ShortlistRequest& request, Precision precision,
                                                    std::size_t block_rows);
engine::Need list_need(const Workload& workload);

}  // namespace mixtide::algorithms::cpu
