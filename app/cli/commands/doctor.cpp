#include <fmt/format.h>
#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <set>

#include <mixtide/gpu/gpus.hpp>

#include "../../src/resources.hpp"
#include "../command.hpp"

namespace mixtide::cli {
namespace {

using engine::format_bytes;
using Lines = std::vector<std::string>;

/// What one rank finds.
struct Findings {
  Lines cpu, binding, limits, cuda, gpus, nccl, problems;

  void transfer(engine::Archive& archive) { archive(cpu, binding, limits, cuda, gpus, nccl, problems); }
};

template <class Resource>
rlim_t limit_of(Resource resource) {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(resource, &limit);
  return limit.rlim_cur;
}

/// The NUMA nodes of the cores that this process may use, or 0 if Linux does not say.
std::size_t memory_nodes_in_use() {
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  std::set<std::string> nodes;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (!CPU_ISSET(core, &cores)) continue;
    std::error_code unreadable;
    const std::string folder = fmt::format("/sys/devices/system/cpu/cpu{}", core);
    for (const auto& entry : std::filesystem::directory_iterator(folder, unreadable)) {
      if (const std::string name = entry.path().filename(); name.starts_with("node")) nodes.insert(name);
    }
  }
  return nodes.size();
}

void examine_process(Findings& found, const engine::HostShare& share, int rank, engine::Runtime& runtime) {
  found.cpu.push_back(algorithms::make_cpu_device()->description());
  found.binding.push_back(fmt::format("rank {} may use {} core(s), and starts {} thread(s)", rank,
                                      share.allowed_cores, runtime.threads()));
  if (const std::size_t nodes = memory_nodes_in_use(); nodes > 1) {
    found.binding.push_back(fmt::format(
        "rank {0}'s cores lie on {1} memory nodes; a rank on each keeps rows near the cores that use "
        "them: mpirun -np {1} --map-by ppr:1:numa --bind-to numa",
        rank, nodes));
  }
  const rlim_t space = limit_of(RLIMIT_AS);
  found.limits.push_back(fmt::format(
      "default --memory {}, address space {}, open files {}", format_bytes(runtime.budget().capacity()),
      space == RLIM_INFINITY ? "unlimited" : format_bytes(space), limit_of(RLIMIT_NOFILE)));
}

void examine_gpus(Findings& found, const gpu::Survey& survey) {
  found.cuda.push_back(survey.cuda);
  found.nccl.push_back(survey.nccl);
  if (survey.cards.empty()) found.gpus.push_back("none: " + survey.problem);
  for (const gpu::Survey::Finding& one : survey.cards) {
    const gpu::CardInfo& card = one.card;
    const std::string state = one.problem.empty() ? fmt::format("{} free; {} agree with the CPU",
                                                                format_bytes(one.free_bytes), one.kernels)
                                                  : "unusable";
    found.gpus.push_back(
        fmt::format("{}, sm_{}, {}: {}", card.label(), card.capability, format_bytes(card.memory), state));
    if (!one.problem.empty()) found.problems.push_back(one.problem);
  }
}

/// Collective. Opening a card takes memory on it, so of the ranks that see the same cards one looks.
bool is_first_to_see_its_cards(engine::Communicator& ranks, const std::string& host) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const std::string mine = host + (visible != nullptr ? fmt::format(" {}", visible) : "");
  const Lines all = ranks.gather(mine);
  return std::ranges::find(all, mine) - all.begin() == ranks.rank();
}

Figures summarise(const std::vector<Findings>& ranks, const Lines& hosts) {
  const bool one_host = std::ranges::count(hosts, hosts.front()) == std::ssize(hosts);
  const auto collect = [&](Lines Findings::*topic) {
    Figures::Lines all;
    for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
      for (const std::string& finding : ranks[rank].*topic) {
        std::string line = one_host ? finding : fmt::format("{}: {}", hosts[rank], finding);
        if (std::ranges::find(all.lines, line) == all.lines.end()) all.lines.push_back(std::move(line));
      }
    }
    return all;
  };
  Figures figures;
  figures.add("version", std::string(version()));
  figures.add("cpu", collect(&Findings::cpu));
  figures.add("mpi", engine::mpi_library());
  figures.add("ranks", ranks.size());
  figures.add("binding", collect(&Findings::binding));
  figures.add("limits", collect(&Findings::limits));
  figures.add("cuda", collect(&Findings::cuda));
  figures.add("gpus", collect(&Findings::gpus));
  figures.add("nccl", collect(&Findings::nccl));
  figures.add("problems", collect(&Findings::problems));
  return figures;
}

class DoctorCommand : public Command {
 public:
  void declare(Parser& /*parser*/, Settings& /*settings*/) override {}

  Figures run(Session& session, Settings& /*settings*/) override {
    app::Resources& resources = app::Resources::of(session);
    engine::Communicator ranks = resources.new_communicator();
    Figures figures;
    ranks.together([&] {
      const engine::HostShare share = engine::find_host_share(ranks);
      Findings found;
      examine_process(found, share, ranks.rank(), resources.runtime());
      if (is_first_to_see_its_cards(ranks, share.host)) {
        examine_gpus(found, gpu::survey(resources.devices().driver, resources.devices().gpu_options));
      }
      const std::vector<Findings> all = ranks.gather(found);
      figures = summarise(all, ranks.gather(share.host));
    });
    return figures;
  }
};

}  // namespace

std::unique_ptr<Command> make_doctor_command() { return std::make_unique<DoctorCommand>(); }

}  // namespace mixtide::cli
