// Where a caller's text meets generated source.
#include <algorithm>

#include "codegen/print/print.h"
#include "layout/fail.h"

namespace xorlane {

std::string asComment(const std::string& lines) {
  std::string comment;
  for (const char c : lines) {
    if (comment.empty() || comment.back() == '\n') comment += "// ";
    // A carriage return would end the comment, and a backslash could continue it.
    comment += c == '\\' || (c != '\n' && static_cast<unsigned char>(c) < ' ') ? '?' : c;
  }
  return comment;
}

void requireIdentifier(const std::string& name, std::string_view who) {
  const auto isPart = [](char c) {
    return c == '_' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  };
  if (name.empty() || (name[0] >= '0' && name[0] <= '9') || !std::ranges::all_of(name, isPart)) {
    fail("{}: the name \"{}\" is not a C++ identifier of ASCII letters, digits and underscores", who, name);
  }
}

}  // namespace xorlane
