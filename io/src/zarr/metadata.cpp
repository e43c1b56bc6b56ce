#include "metadata.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "array_choice.hpp"

namespace mixtide::io::zarr {
namespace {

using Json = nlohmann::json;

constexpr std::uint64_t largest_metadata = 1 << 20;
constexpr int deepest_metadata = 64;
constexpr std::size_t most_metadata_items = 40'000;
constexpr std::size_t most_codecs = 16;

[[noreturn]] void refuse_metadata(const std::string& cause) {
  throw Error(fmt::format("its Zarr metadata is damaged: {}; write or copy it again", cause));
}

[[noreturn]] void refuse_feature(std::string_view what, std::string_view name) {
  throw Error(
      fmt::format("it uses the Zarr {} '{}', which mixtide does not read; write it again with the "
                  "defaults, or with blosc, zstd or gzip",
                  what, name.substr(0, 60)));
}

/// Python writes NaN and Infinity bare, which JSON forbids.
std::string with_quoted_constants(std::string_view text) {
  std::string result;
  for (bool in_string = false; !text.empty();) {
    std::size_t length = in_string && text[0] == '\\' ? 2 : 1;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!in_string && text.starts_with(word)) length = word.size();
    }
    const std::string_view quote = !in_string && length > 1 ? "\"" : "";
    result.append(quote).append(text.substr(0, length)).append(quote);
    if (text[0] == '"') in_string = !in_string;
    text.remove_prefix(std::min(length, text.size()));
  }
  return result;
}

/// Of the attributes, only names of columns are kept. They lie at `attribute_depth`.
Json parse_metadata(const File& file, int attribute_depth = 2) {
  if (file.size() > largest_metadata) throw Error("its Zarr metadata is beyond the limit of 1 MiB");
  std::size_t items = 0;
  bool in_attributes = attribute_depth == 1;
  bool unwanted = false;
  const auto keep = [&](int depth, Json::parse_event_t event, const Json& value) {
    if (depth > deepest_metadata) refuse_metadata("it nests too deeply");
    if (event == Json::parse_event_t::key && depth < attribute_depth) {
      in_attributes = value == "attributes";
      unwanted = value == "consolidated_metadata";
    } else if (event == Json::parse_event_t::key && depth == attribute_depth && in_attributes) {
      const auto is_it = [&](const char* name) { return value == name; };
      unwanted = std::ranges::none_of(column_name_attributes, is_it) &&
                 std::ranges::none_of(packing_attributes, is_it) &&
                 std::ranges::none_of(masking_attributes, is_it) && value != "_ARRAY_DIMENSIONS";
    }
    if (unwanted && depth >= attribute_depth) return false;
    if (++items > most_metadata_items) refuse_metadata("it has too many items");
    return true;
  };
  return Json::parse(with_quoted_constants(file.text(0, largest_metadata)), keep);
}

std::vector<std::uint64_t> lengths_in(const Json& object, const char* key) {
  const Json& list = object.at(key);
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), std::mem_fn(&Json::is_number_unsigned))) {
    refuse_metadata(fmt::format("its {} is not a list of whole numbers", key));
  }
  return list.get<std::vector<std::uint64_t>>();
}

/// Version 3 gives a name, or an object with a name and a configuration.
struct Extension {
  explicit Extension(const Json& json)
      : name((json.is_string() ? json : json.at("name")).get<std::string>()),
        settings(json.is_string() ? Json::object() : json.value("configuration", Json::object())) {}
  std::string name;
  Json settings;
};

/// From "<f4" or "float32". Nothing if the values are not plain numbers.
std::optional<Element> element_named(const Json& type, bool big_endian) {
  const std::string name = type.is_string() ? type.get<std::string>() : "";
  if (name == "bool" || name == "|b1") return Element::of('u', 1, false);
  for (const auto& [family, word] :
       {std::pair('f', "float"), std::pair('i', "int"), std::pair('u', "uint")}) {
    for (const std::size_t bytes : {1, 2, 4, 8}) {
      if (name == fmt::format("{}{}", word, 8 * bytes)) return Element::of(family, bytes, big_endian);
      if (name.find_first_of("<>|") == 0 && name.substr(1) == fmt::format("{}{}", family, bytes)) {
        return Element::of(family, bytes, name[0] == '>');
      }
    }
  }
  return std::nullopt;
}

std::uint64_t half_bits(double value) {
  if (std::isnan(value)) return 0x7e00;
  const double magnitude = std::min(std::fabs(value), 65536.0);
  const int exponent = std::ilogb(std::max(magnitude, 0x1p-14));
  const double bits = (exponent + 14) * 1024 + std::nearbyint(std::ldexp(magnitude, 10 - exponent));
  return static_cast<std::uint64_t>(bits) | (std::signbit(value) ? 0x8000 : 0);
}

std::uint64_t fill_bits(const Json& fill, Element element) {
  if (fill.is_null()) return 0;
  if (fill.is_boolean()) return fill_bits(fill.get<bool>() ? 1 : 0, element);
  if (!element.name().starts_with("float")) {
    if (fill.is_number_integer()) return fill.get<std::uint64_t>();
    if (!(std::fabs(fill.get<double>()) < 0x1p63)) refuse_metadata("its fill value is out of range");
    return static_cast<std::uint64_t>(fill.get<std::int64_t>());
  }
  const std::string text = fill.is_string() ? fill.get<std::string>() : "";
  if (text.starts_with("0x")) {
    std::uint64_t bits = 0;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data() + 2, end, bits, 16).ptr == end) return bits;
  }
  const double value = text == "NaN"         ? NAN
                       : text == "Infinity"  ? HUGE_VAL
                       : text == "-Infinity" ? -HUGE_VAL
                                             : fill.get<double>();
  if (element.bytes() == 2) return half_bits(value);
  return element.bytes() == 4 ? std::bit_cast<std::uint32_t>(static_cast<float>(value))
                              : std::bit_cast<std::uint64_t>(value);
}

void read_type(const Json& type, bool big_endian, const Json& fill, Metadata& array) {
  const std::optional<Element> element = element_named(type, big_endian);
  if (!element) throw Error("it holds text, times, complex numbers or records, not plain numbers");
  array.element = *element;
  const std::uint64_t bits = fill_bits(fill, *element);
  const std::size_t bytes = element->bytes();
  const bool big = element->swapped != (std::endian::native == std::endian::big);
  for (std::size_t i = 0; i < bytes; ++i)
    array.fill[big ? bytes - 1 - i : i] = static_cast<std::byte>(bits >> 8 * i);
}

Codec codec_named(std::string_view name, const Json& settings) {
  using enum Codec::Kind;
  constexpr std::array<std::pair<std::string_view, Codec::Kind>, 7> known{{{"zlib", zlib},
                                                                           {"gzip", gzip},
                                                                           {"zstd", zstd},
                                                                           {"blosc", blosc},
                                                                           {"shuffle", shuffle},
                                                                           {"fletcher32", fletcher32},
                                                                           {"crc32c", crc32c}}};
  for (const auto& [word, kind] : known) {
    if (name != word && name != fmt::format("numcodecs.{}", word)) continue;
    if (kind == crc32c && settings.value("location", Json()) == "start") break;
    const Json size = settings.value("elementsize", Json(4U));
    if (!size.is_number_unsigned()) refuse_metadata("its element size is not a whole number");
    return {kind, size.get<std::uint64_t>()};
  }
  refuse_feature("codec", name);
}

char separator_in(const Json& object, const char* key, char usual) {
  const Json separator = object.value(key, Json());
  if (separator.is_null()) return usual;
  if (separator != "." && separator != "/") refuse_metadata("its separator is neither a dot nor a slash");
  return separator == "." ? '.' : '/';
}

void read_version_2(const Json& json, Metadata& array) {
  array.chunk = lengths_in(json, "chunks");
  array.separator = separator_in(json, "dimension_separator", '.');
  read_type(json.at("dtype"), false, json.value("fill_value", Json()), array);
  if (json.at("order") == "F") {
    std::ranges::reverse(array.order);
  } else if (json.at("order") != "C") {
    refuse_metadata("its order is neither C nor F");
  }
  Json codecs = json.value("filters", Json());
  if (const Json compressor = json.value("compressor", Json()); !compressor.is_null())
    codecs.push_back(compressor);
  for (const Json& codec : codecs)
    array.codecs.push_back(codec_named(codec.at("id").get<std::string>(), codec));
}

/// Gives whether the values are big-endian.
bool read_codecs(const Json& list, std::vector<std::uint64_t>& order, std::vector<Codec>& codecs) {
  std::optional<bool> big_endian;
  for (const Json& item : list) {
    const Extension codec(item);
    if (big_endian) {
      codecs.push_back(codec_named(codec.name, codec.settings));
    } else if (codec.name == "bytes") {
      const Json endian = codec.settings.value("endian", Json());
      if (!endian.is_null() && endian != "big" && endian != "little")
        refuse_metadata("its byte order is unknown");
      big_endian = endian == "big";
    } else if (codec.name == "transpose") {
      std::vector<std::uint64_t> next = lengths_in(codec.settings, "order");
      if (!std::ranges::is_permutation(next, order))
        refuse_metadata("its transposition does not suit its shape");
      for (std::uint64_t& axis : next) axis = order[axis];
      order = std::move(next);
    } else {
      refuse_feature("codec",
                     codec.name == "sharding_indexed" ? "sharding_indexed within other codecs" : codec.name);
    }
  }
  if (!big_endian) refuse_metadata("it lacks the codec 'bytes'");
  return *big_endian;
}

void read_sharding(const Json& settings, Metadata& array) {
  Sharding sharding{.shape = std::exchange(array.chunk, lengths_in(settings, "chunk_shape")),
                    .index_first = settings.value("index_location", "end") == "start"};
  const auto divides = [](std::uint64_t part, std::uint64_t whole) {
    return part > 0 && whole > 0 && whole % part == 0;
  };
  if (!std::ranges::equal(array.chunk, sharding.shape, divides))
    refuse_metadata("its chunks do not fill its shards");
  std::vector<std::uint64_t> no_order;
  sharding.index_big_endian = read_codecs(settings.at("index_codecs"), no_order, sharding.index_codecs);
  if (sharding.index_codecs.size() > 1 ||
      (!sharding.index_codecs.empty() && sharding.index_codecs[0].kind != Codec::Kind::crc32c)) {
    refuse_metadata("the index of its shards has other codecs than bytes and crc32c");
  }
  array.sharding = std::move(sharding);
}

void read_version_3(const Json& json, Metadata& array) {
  const Extension grid(json.at("chunk_grid"));
  if (grid.name != "regular") refuse_feature("chunk grid", grid.name);
  array.chunk = lengths_in(grid.settings, "chunk_shape");
  const Extension keys(json.at("chunk_key_encoding"));
  if (keys.name != "default" && keys.name != "v2") refuse_feature("chunk key encoding", keys.name);
  array.prefixed_keys = keys.name == "default";
  array.separator = separator_in(keys.settings, "separator", array.prefixed_keys ? '/' : '.');
  for (const Json& one : json.value("storage_transformers", Json()))
    refuse_feature("transformer", Extension(one).name);

  read_type(json.at("data_type"), false, Json(),
            array);  // Text has codecs of its own, which are not the cause.
  Json codecs = json.at("codecs");
  if (const Extension first(codecs.at(0)); codecs.size() == 1 && first.name == "sharding_indexed") {
    read_sharding(first.settings, array);
    codecs = first.settings.at("codecs");
  }
  read_type(json.at("data_type"), read_codecs(codecs, array.order, array.codecs), json.at("fill_value"),
            array);
}

std::vector<std::string> column_names_in(const Json& attributes) {
  for (const char* key : column_name_attributes) {
    const Json names = attributes.is_object() ? attributes.value(key, Json()) : Json();
    if (names.is_array() && std::all_of(names.begin(), names.end(), std::mem_fn(&Json::is_string))) {
      return names.get<std::vector<std::string>>();
    }
  }
  return {};
}

/// xarray writes a float's _FillValue in Base64, and in version 2 as the array's own fill value.
std::string doubt_about_metadata(const Json& json, const Json& attributes) {
  for (const char* name : packing_attributes) {
    if (attributes.contains(name)) return doubt_about(name);
  }
  for (const char* name : masking_attributes) {
    if (!attributes.contains(name)) continue;
    const Json& value = attributes.at(name);
    if (!value.is_null() && value != "NaN" && value != "AAAAAAAA+H8=") return doubt_about(name);
  }
  const bool masks = attributes.contains("_ARRAY_DIMENSIONS") && json.value("fill_value", Json()).is_number();
  return masks ? doubt_about("_FillValue") : "";
}

Json attributes_of(const File& file, const Json& json) {
  if (file.path().filename() != ".zarray") return json.value("attributes", Json());
  const std::optional<File> attributes = File::if_present(file.path().parent_path() / ".zattrs");
  return attributes && attributes->size() <= largest_metadata ? parse_metadata(*attributes, 1) : Json();
}

template <class Work>
auto translating_json_errors(const Work& work) {
  try {
    return work();
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    refuse_metadata(std::string(message.substr(message.find(']') + 2, 200)));
  }
}

}  // namespace

std::string Metadata::key(const std::vector<std::uint64_t>& place) const {
  const std::string_view joint(&separator, 1);
  return fmt::format("{}{}{}", prefixed_keys ? "c" : "", prefixed_keys ? joint : "", fmt::join(place, joint));
}

Node node_of(const File& file) {
  if (file.path().filename() == ".zgroup") return Node::group;
  // Only a group that repeats the metadata of its members has so much.
  if (file.size() > largest_metadata &&
      file.text(0, largest_metadata).find("\"consolidated_metadata\"") != std::string::npos) {
    return Node::group;
  }
  return translating_json_errors([&] {
    const Json json = parse_metadata(file);
    if (json.value("node_type", "array") == "group") return Node::group;
    const bool numbers =
        element_named(json.at(json.contains("dtype") ? "dtype" : "data_type"), false).has_value();
    return numbers && !json.at("shape").empty() ? Node::numbers : Node::other_array;
  });
}

Metadata read_metadata(const File& file) {
  return translating_json_errors([&] {
    const Json json = parse_metadata(file);
    const Json& version = json.at("zarr_format");
    if (version != 2 && version != 3)
      throw Error("it is of a Zarr version other than 2 and 3, which mixtide reads");
    Metadata array{.shape = lengths_in(json, "shape")};
    if (array.shape.size() > deepest_metadata) refuse_metadata("it has too many axes");
    array.order.resize(array.shape.size());
    std::iota(array.order.begin(), array.order.end(), 0);
    (version == 2 ? read_version_2 : read_version_3)(json, array);
    if (array.chunk.size() != array.shape.size()) refuse_metadata("its chunks do not suit its shape");
    if (array.codecs.size() > most_codecs) refuse_metadata("it has too many codecs");
    const Json attributes = attributes_of(file, json);
    array.column_names = column_names_in(attributes);
    array.doubt = doubt_about_metadata(json, attributes);
    return array;
  });
}

}  // namespace mixtide::io::zarr
