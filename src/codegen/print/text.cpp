// Checks and quotes a caller's text before it goes into generated source.
#include <algorithm>

#include "codegen/print/print.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

constexpr std::string_view kKeywords =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t char32_t class "
    "compl const"
    " const_cast constexpr continue decltype default delete do double dynamic_cast else enum explicit export "
    "extern"
    " false float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr "
    "operator or"
    " or_eq private protected public register reinterpret_cast return short signed sizeof static "
    "static_assert"
    " static_cast struct switch template this thread_local throw true try typedef typeid typename union "
    "unsigned"
    " using virtual void volatile wchar_t while xor xor_eq ";

}  // namespace

std::string asComment(const std::string& lines) {
  std::string comment;
  for (const char c : lines) {
    if (comment.empty() || comment.back() == '\n') comment += "// ";
    // A carriage return would end the comment, and a backslash could continue it.
    comment += c == '\\' || (c != '\n' && static_cast<unsigned char>(c) < ' ') ? '?' : c;
  }
  return comment;
}

std::string asFile(std::string_view fileName, std::string_view text) {
  // A compiler accepts a byte order mark only at the start of a file.
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  return fmt::format("#line 1 \"{}\"\n{}\n\n", fileName, text);
}

void requireFileName(std::string_view name, std::string_view who) {
  if (std::ranges::any_of(name, [](unsigned char c) { return c < ' ' || c == '"' || c == '\\'; }))
    fail("{}: the file name may not have quotes, backslashes or control characters", who);
}

void requireIdentifierPart(const std::string& name, std::string_view who) {
  const auto isPart = [](char c) {
    return c == '_' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  };
  if (name.empty() || (name[0] >= '0' && name[0] <= '9') || !std::ranges::all_of(name, isPart)) {
    fail("{}: the name \"{}\" is not a C++ identifier of ASCII letters, digits and underscores", who, name);
  }
}

void requireIdentifier(const std::string& name, std::string_view who) {
  requireIdentifierPart(name, who);
  if (kKeywords.find(' ' + name + ' ') != std::string_view::npos)
    fail("{}: the name \"{}\" is a keyword of C++", who, name);
}

}  // namespace xorlane
