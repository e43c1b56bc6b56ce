#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include <mixtide/io/inputs.hpp>

#include "format.hpp"
#include "retries.hpp"
#include "string_table.hpp"

namespace mixtide::io {

/// The data files that an InputSpec names, in order.
class FileList {
 public:
  /// Collective. The first rank reads the folders and lists.
  FileList(engine::Context& context, const InputSpec& spec, Retries& retries);

  std::size_t size() const { return items_.size(); }
  std::filesystem::path path(std::size_t file) const;
  /// Without its folder.
  std::string name(std::size_t file) const { return path(file).filename(); }
  /// As its list gives it, or else its path.
  std::string key(std::size_t file) const;
  std::string_view label(std::size_t file) const { return labels_[items_[file].label]; }
  /// Empty if its list has no such column, or that was not kept.
  std::string_view cell(std::size_t file, std::string_view column) const;
  /// What follows its path in a Kaldi .scp.
  std::string_view part(std::size_t file) const { return origin_of(file).script ? cell(file, "part") : ""; }
  Selection selection(std::size_t file) const {
    return {dataset_, feature_axis_, std::string(part(file)), used_columns_};
  }
  /// Those that were kept, of all lists.
  std::vector<std::string> columns() const;
  /// What a file made from it is called within an output folder, before any extension: the list's key, or
  /// else the path as listed, the path within its folder, or the name of a file given directly. It is a
  /// safe_name().
  std::string checkpoint_name(std::size_t file) const;
  /// For the end of a message: the list and line that name the file, if any, and how to find a missing one.
  std::string provenance(std::size_t file) const;
  /// With the copy that is held while it grows or is sent.
  std::uint64_t bytes() const;

 private:
  /// A list, a folder, or a run of files that were named directly.
  struct Origin {
    std::uint64_t first_file = 0;
    std::string list = {};
    std::string root = {};
    std::string extension = {};
    bool has_header = false;
    bool script = false;
    std::vector<std::string> columns = {};
    std::uint64_t first_cell = 0;  ///< Each file has one for each column.

    void transfer(engine::Archive& archive) {
      archive(first_file, list, root, extension, has_header, script, columns, first_cell);
    }
  };
  struct Item {
    std::uint32_t name = 0;
    std::uint32_t label = 0;
    std::uint32_t line = 0;
  };
  class Builder;

  const Origin& origin_of(std::size_t file) const;
  std::string_view listed_name(std::size_t file) const { return names_[items_[file].name]; }

  std::string dataset_;
  int feature_axis_;
  std::vector<std::size_t> used_columns_;
  bool by_checkpoint_name_;
  std::string default_extension_;
  std::vector<Origin> origins_;
  StringTable names_;
  StringTable labels_;
  StringTable cells_;
  std::vector<Item> items_;
};

/// Throws once a growing catalog alone is past the budget. Smaller ones are left to the plan, which lists all
/// reservations.
void require_catalog_fits(const engine::Context& context, std::uint64_t bytes);

}  // namespace mixtide::io
