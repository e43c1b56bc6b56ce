#include <mixtide/io/label_codes.hpp>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <unordered_map>

#include "file.hpp"
#include "text.hpp"
#include "text_numbers.hpp"

namespace mixtide::io {

struct LabelCodes::State {
  static constexpr std::size_t most_held = 1 << 20;

  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  [[noreturn]] void refuse_folder(const std::string& cause) const {
    throw Error(fmt::format("cannot keep so many labels in {}: {}. Choose another folder with --scratch.",
                            folder.string(), cause));
  }

  template <class Call, class Byte>
  void transfer(Call call, std::uint64_t first, std::span<Byte> bytes) const {
    for (std::size_t done = 0; done < bytes.size();) {
      const ssize_t count = call(file.get(), &bytes[done], bytes.size() - done,
                                 static_cast<off_t>(first * sizeof(Code) + done));
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) refuse_folder(count < 0 ? system_message() : "its file was cut short");
      done += static_cast<std::size_t>(count);
    }
  }

  void write_out() {
    if (file.get() < 0) {
      const char* temporary = std::getenv("TMPDIR");
      if (folder.empty()) folder = temporary != nullptr && *temporary != '\0' ? temporary : "/tmp";
      make_folders(folder);
      std::string name = folder / ".mixtide-labels-XXXXXX";
      file = Descriptor(::mkostemp(name.data(), O_CLOEXEC));
      if (file.get() < 0) refuse_folder(system_message());
      ::unlink(name.c_str());
    }
    transfer(::pwrite, written, std::as_bytes(std::span(held)));
    written += held.size();
    held.clear();
  }

  std::filesystem::path folder;
  std::vector<std::string> names;
  std::unordered_map<std::string, Code, Hash, std::equal_to<>> codes;
  std::uint64_t name_bytes = 0;
  Descriptor file;
  std::uint64_t written = 0;
  std::vector<Code> held;  ///< Those that follow the file's.
};

LabelCodes::LabelCodes(std::filesystem::path folder) : state_(std::make_unique<State>()) {
  state_->folder = std::move(folder);
}
LabelCodes::~LabelCodes() = default;

LabelCodes::Code LabelCodes::code_of(std::string_view name) {
  if (const auto found = state_->codes.find(name); found != state_->codes.end()) return found->second;
  if (name.empty()) throw Error("the label is missing; give every row one");
  if (name.size() > longest_name)
    throw Error(
        fmt::format("the label {} is longer than the limit of {} bytes", excerpt(name), longest_name));
  if (state_->names.size() == most_names) {
    throw Error(fmt::format(
        "there are more than {} different labels. Labels name classes, not amounts or rows.", most_names));
  }
  const auto code = static_cast<Code>(state_->names.size());
  state_->codes.emplace(state_->names.emplace_back(name), code);
  state_->name_bytes += 2 * name.size() + 192;
  return code;
}

void LabelCodes::add(Code code) {
  if (state_->held.size() == State::most_held) state_->write_out();
  state_->held.push_back(code);
}

const std::vector<std::string>& LabelCodes::names() const { return state_->names; }
std::uint64_t LabelCodes::size() const { return state_->written + state_->held.size(); }
std::uint64_t LabelCodes::bytes() const {
  return state_->name_bytes + state_->held.capacity() * sizeof(Code);
}

void LabelCodes::read(std::uint64_t first, std::span<Code> out) const {
  const std::uint64_t written = state_->written;
  const std::size_t stored = first < written ? std::min<std::uint64_t>(written - first, out.size()) : 0;
  state_->transfer(::pread, first, std::as_writable_bytes(out.first(stored)));
  if (stored < out.size())
    std::copy_n(&state_->held[first + stored - written], out.size() - stored, &out[stored]);
}

std::optional<double> label_number(std::string_view name) {
  const std::optional<double> number = is_number(name) ? parse_decimal(name) : std::nullopt;
  return number && std::isfinite(*number) ? number : std::nullopt;
}

std::string plain_label(std::string_view name) {
  // Without a point or a sign in it, 1e5 is as likely to be a name.
  const bool padded = name.find_first_of(".+") != std::string_view::npos;
  const std::optional<double> number = padded ? label_number(name) : std::nullopt;
  return number ? fmt::to_string(*number + 0.0) : std::string(name);
}

}  // namespace mixtide::io
