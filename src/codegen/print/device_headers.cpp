#include <algorithm>
#include <map>
#include <set>

#include "codegen/print/print.h"

namespace xorlane {
namespace {

void paste(std::string_view name, std::set<std::string_view>& pasted, std::string& text) {
  if (!pasted.insert(name).second) return;
  text += fmt::format("#ifndef XL_HAS_{0}\n#define XL_HAS_{0}\n", name.substr(0, name.find('.')));
  constexpr std::string_view kInclude = "#include \"";
  for (std::string_view rest = deviceFiles().at(name); !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n') + 1);
    rest.remove_prefix(line.size());
    if (line.starts_with(kInclude)) {
      const std::string_view path = line.substr(0, line.rfind('"'));
      paste(path.substr(path.find_last_of("\"/") + 1), pasted, text);  // Names are unique across folders.
    } else if (!line.starts_with("#pragma once")) {
      text += line;
    }
  }
  text += "#endif\n\n";
}

}  // namespace

const std::map<std::string_view, std::string_view>& deviceFiles() {
  static const auto& files = *new std::map<std::string_view, std::string_view>{
  // The map is never destroyed, because calls may come while the process exits.
#include "device_headers.inc"
  };
  return files;
}

std::string printDeviceHeaders(const std::vector<std::string>& names) {
  std::set<std::string_view> pasted;
  std::string text;
  for (const std::string& name : names) paste(name, pasted, text);
  return text;
}

}  // namespace xorlane
