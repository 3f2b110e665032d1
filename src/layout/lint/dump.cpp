#include "layout/lint/dump.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "layout/text/unwrap.h"
#include "xorlane/error.h"

namespace xorlane {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;
/// Bounds the time that one op's location can take.
constexpr int kMostLocationSteps = 16;
constexpr std::size_t kMostLocationBytes = 1024;

/// By their names within any dialect.
constexpr auto kMovements = std::to_array<std::pair<std::string_view, Movement>>({
    {"convert_layout", Movement::conversion},
    {"in_thread_transpose", Movement::conversion},
    {"local_load", Movement::sharedLoad},
    {"local_store", Movement::sharedStore},
    {"local_alloc", Movement::sharedStore},
    {"load", Movement::global},
    {"store", Movement::global},
    {"atomic_rmw", Movement::global},
    {"buffer_load", Movement::global},
    {"buffer_store", Movement::global},
    {"async_copy_global_to_local", Movement::globalToShared},
    {"buffer_load_to_local", Movement::globalToShared},
});

/// The length of the type at the start of `text`, up to the bracket that closes it.
std::size_t lengthOfType(std::string_view text) {
  int depth = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    depth += text[i] == '<' ? 1 : text[i] == '>' ? -1 : 0;
    if (text[i] == '>' && depth == 0) return i + 1;
  }
  return text.size();
}

std::string_view after(std::string_view text, std::string_view mark) {
  const std::size_t at = text.find(mark);
  return at == kNowhere ? "" : text.substr(at + mark.size());
}

class DumpReader {
 public:
  Dump read(std::string_view text) {
    for (int number = 1; !text.empty(); ++number) {
      const std::string_view line = text.substr(0, text.find('\n'));
      text.remove_prefix(std::min(line.size() + 1, text.size()));
      try {
        readLine(line, number);
      } catch (const ArgumentError& error) {
        const std::string_view message = error.what();
        dump_.unread.push_back(message.starts_with("line ") ? error.what()
                                                            : fmt::format("line {}: {}", number, message));
      }
    }
    resolveLocations();
    return std::move(dump_);
  }

 private:
  void readLine(std::string_view line, int number) {
    Scanner scanner(line, number);
    if (scanner.sees("#loc")) {
      scanner.expect("#");
      const std::string name = scanner.name();
      locations_.insert_or_assign(name, scanner.rest().substr(0, kMostLocationBytes));
    } else if (scanner.sees("#")) {
      types_ = {};  // It may define an alias anew.
      aliases_.define(scanner);
    } else if (scanner.sees("module")) {
      readTarget(line);
    } else {
      readOp(line, number);
    }
  }

  void readTarget(std::string_view line) {
    for (const auto& [mark, prefix] : {std::pair("\"cuda:", "sm_"), std::pair("\"hip:", "")}) {
      const std::string_view rest = after(line, mark);
      if (!rest.empty()) dump_.target = prefix + std::string(rest.substr(0, rest.find('"')));
    }
  }

  void readOp(std::string_view line, int number) {
    Scanner scanner(line, number);
    if (scanner.sees("%")) scanner = Scanner(after(line, "="));
    const std::string name = scanner.seesName() || scanner.sees("\"") ? scanner.name() : "";
    const auto* known = std::ranges::find(kMovements, name.substr(name.rfind('.') + 1),
                                          [](const auto& each) { return each.first; });
    DumpOp op{number, name, {}, readTypes(line, number)};
    if (known == kMovements.end() || name.find('.') == kNowhere) return;
    op.movement = known->second;
    op.source = after(line, " loc(").substr(0, kMostLocationBytes);
    dump_.ops.push_back(std::move(op));
  }

  std::vector<std::shared_ptr<const TensorType>> readTypes(std::string_view line, int number) {
    std::vector<std::shared_ptr<const TensorType>> types;
    for (std::size_t at = 0; (at = line.find_first_of("<\"", at)) != kNowhere;) {
      if (line[at] == '"') {
        at = std::min(line.find('"', at + 1), line.size() - 1) + 1;
        continue;
      }
      const std::size_t start = at == 0 ? 0 : line.find_last_of(" (<>,:", at - 1) + 1;
      Scanner scanner(line, number);
      scanner.skip(start);
      if (!seesType(scanner)) {
        ++at;
        continue;
      }
      const std::string text(line.substr(start, lengthOfType(line.substr(start))));
      at = start + text.size();
      auto found = types_.find(text);
      if (found == types_.end()) {
        const std::optional<TensorType> type = readType(scanner, aliases_);
        found = types_.emplace(text, type ? std::make_shared<const TensorType>(*type) : nullptr).first;
        if (type) dump_.layouts.emplace_back(text, type->read.layout);
      }
      if (found->second != nullptr) types.push_back(found->second);
    }
    return types;
  }

  /// A location is a file and a line, or names another, whose definition may come last of all.
  void resolveLocations() {
    for (DumpOp& op : dump_.ops) {
      const std::string own = std::exchange(op.source, "");
      std::string_view text = own;
      for (int step = 0; step < kMostLocationSteps && !text.empty(); ++step) {
        const std::size_t end = text.find("\":");
        if (end != kNowhere && end > 0) {
          const std::size_t start = text.rfind('"', end - 1) + 1;
          const std::string_view place = text.substr(end + 2);
          op.source = fmt::format("{}:{}", text.substr(start, end - start),
                                  place.substr(0, place.find_first_not_of("0123456789")));
          break;
        }
        const std::string_view name = after(text, "#");
        const auto found = locations_.find(std::string(name.substr(0, name.find_first_of(") ,]"))));
        text = found == locations_.end() ? "" : found->second;
      }
    }
  }

  Dump dump_;
  Aliases aliases_;
  std::unordered_map<std::string, std::shared_ptr<const TensorType>> types_;
  std::unordered_map<std::string, std::string_view> locations_;
};

}  // namespace

Dump readDump(std::string_view text) { return DumpReader().read(withoutWrappers(text)); }

}  // namespace xorlane
