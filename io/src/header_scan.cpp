#include "header_scan.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <optional>

#include <mixtide/engine/stall.hpp>

#include "array_choice.hpp"

namespace mixtide::io {
namespace {

void reject(std::uint32_t file, const Error& error, Findings& findings) {
  findings.flaws.push_back({findings.arrays.size(), {0, 1}, error.what()});
  findings.add({.file = file, .rejected = true}, "");
}

}  // namespace

HeaderScan::HeaderScan(const InputSpec& spec, const FileList& files, Retries& retries, Findings earlier)
    : spec_(spec), files_(files), retries_(retries), earlier_(std::move(earlier)) {
  const std::vector<Findings::Array>& arrays = earlier_.arrays;
  for (engine::Range run; run.end < arrays.size(); run.first = run.end) {
    while (run.end < arrays.size() && arrays[run.end].file == arrays[run.first].file) ++run.end;
    if (arrays[run.first].identity != 0) arrays_by_identity_.emplace(arrays[run.first].identity, run);
  }
}

Findings HeaderScan::run(const engine::Context& context, engine::Range files) const {
  Findings findings;
  for (auto file = static_cast<std::uint32_t>(files.first); file < files.end; ++file) {
    context.check_cancelled();
    if (!recall(file, findings)) findings.append(open(context, file));
  }
  return findings;
}

bool HeaderScan::recall(std::uint32_t file, Findings& findings) const {
  if (arrays_by_identity_.empty()) return false;
  const engine::Vigil vigil([&] { return "opening " + files_.path(file).string(); });
  const auto found = arrays_by_identity_.find(identity(file, identity_of(files_.path(file))));
  if (found == arrays_by_identity_.end()) return false;
  findings.append(earlier_, found->second);
  for (Findings::Array& array : std::span(findings.arrays).last(found->second.size())) {
    array.file = file;
    array.cached = true;
  }
  return true;
}

std::uint64_t HeaderScan::identity(std::uint32_t file, std::uint64_t of_file) const {
  const std::string_view part = files_.part(file);
  return of_file == 0 || part.empty() ? of_file : XXH3_64bits_withSeed(part.data(), part.size(), of_file);
}

Findings HeaderScan::open(const engine::Context& context, std::uint32_t file) const {
  const auto name = [&] { return files_.path(file).string(); };
  Findings findings;
  try {
    retries_.run(name, [&](bool /*again*/) { findings = read_headers(context, file); });
  } catch (const Stopped&) {
    throw;
  } catch (const StorageError& error) {
    throw Error(fmt::format("{}: {}", name(), error.what()));
  } catch (const Error& error) {
    if (spec_.bad_samples == BadSamples::fail) {
      throw Error(fmt::format("{}{}: {}{}{}", name(), files_.part(file), error.what(),
                              files_.provenance(file), skipping_advice(spec_, files_)));
    }
    findings = {};
    reject(file, error, findings);
  }
  return findings;
}

Findings HeaderScan::read_headers(const engine::Context& context, std::uint32_t number) const {
  const auto doing = [&] { return "opening " + files_.path(number).string(); };
  std::optional<engine::Vigil> vigil(std::in_place, doing);
  const File file = open_data(files_.path(number));
  Selection selection = files_.selection(number);
  const Format& format =
      selection.part.empty() ? identify(file, format_named(spec_.format)) : *format_named("kaldi");
  const auto index =
      static_cast<std::uint8_t>(std::ranges::find(data_formats(), &format) - data_formats().begin());
  Findings findings;
  selection.heartbeat = [&] {
    context.check_cancelled();
    vigil.emplace(doing);
    try {
      require_catalog_fits(context, findings.bytes());
    } catch (const Error& error) {
      throw StorageError(error.what());  // No fault of the file's.
    }
  };
  format.scan(file, selection, [&](const std::string& name, const Format::ReadHeader& read_header) {
    try {
      Description array = read_header();
      findings.add({array.header, identity(number, file.identity()), number, file.stamp(), index}, name,
                   std::move(array.annex));
    } catch (const Stopped&) {
      throw;
    } catch (const Error& error) {
      if (spec_.bad_samples == BadSamples::fail) throw;
      reject(number, error, findings);
    }
  });
  // These can be mended or spoilt from outside the file: by a plug-in, or in another file.
  const auto unsettled = [](const Findings::Array& array) { return array.rejected || array.header.linked; };
  if (std::ranges::any_of(findings.arrays, unsettled)) {
    for (Findings::Array& array : findings.arrays) array.identity = 0;
  }
  return findings;
}

std::string skipping_advice(const InputSpec& spec, const FileList& files, std::uint64_t samples) {
  const bool several = samples > 1 || files.size() > 1 || is_pattern(spec.dataset);
  return several && spec.bad_samples == BadSamples::fail ? ". --on-error skip leaves out bad samples." : "";
}

}  // namespace mixtide::io
