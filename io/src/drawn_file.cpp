#include <mixtide/io/drawn_file.hpp>

#include <array>

#include "shared_file.hpp"

namespace mixtide::io {

void write_drawn_rows(engine::Context& context, const DrawnSpec& spec,
                      const std::function<void(const DrawnSink&)>& draw) {
  const Stored type = spec.type == engine::ElementType::float32 ? Stored::float32 : Stored::float64;
  const auto write_attributes = [&](hid_t root) {
    hdf5::write_attribute(root, "format_version", drawn_format_version);
    hdf5::write_attribute(root, "kind", "sample");
    for (const auto& [name, text] : spec.provenance) hdf5::write_attribute(root, name, text);
  };
  SharedFile file(context, {spec.path,
                            spec.rows,
                            {{"data", type, {spec.columns}}, {"assignments", Stored::int32}},
                            [] { return std::uint64_t{0}; },
                            write_attributes});
  file.open();
  context.ranks().together([&] {
    draw([&](std::uint64_t first, std::span<const std::byte> values,
             std::span<const std::int32_t> components) {
      file.write(first, components.size(), std::array{values, std::as_bytes(components)});
      file.send_to_disk(components.size());
    });
    file.require_all_items();
  });
  file.close();
  SharedFile::commit(std::array{&file});
}

}  // namespace mixtide::io
