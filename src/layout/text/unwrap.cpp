#include "layout/text/unwrap.h"

#include <algorithm>
#include <utility>

#include "layout/text/scanner.h"

namespace xorlane {
namespace {

/// The length of a `[pass-name]:` at the start of `line`, or 0.
std::size_t tagLength(std::string_view line) {
  Scanner scanner(line);
  if (!scanner.accept("[") || !scanner.seesName()) return 0;
  const std::size_t end = line.find(']');
  return end != std::string_view::npos && line.substr(end).starts_with("]:") ? end + 2 : 0;
}

/// Appends the line with its clutter blanked out. Tabs and no-break spaces become plain spaces too.
void appendBare(std::string& bare, std::string_view line) {
  const std::size_t tag = tagLength(line);
  bare.append(tag, ' ');
  line.remove_prefix(tag);
  // A fence may name its language.
  if (Scanner fence(line);
      fence.accept("```") && fence.seesName() && line.find_first_of("<({") == std::string_view::npos)
    return;
  for (bool isInString = false; !line.empty();) {
    const bool isWideSpace = line.starts_with("\xc2\xa0");
    const std::string_view next = line.substr(0, isWideSpace || (isInString && line[0] == '\\') ? 2 : 1);
    if (!isInString && (line.starts_with("//") || line.starts_with("# "))) return;
    bare += !isInString && (isWideSpace || next == "\t" || next == "`") ? " " : next;
    isInString = isInString != (next == "\"");
    line.remove_prefix(next.size());
  }
}

}  // namespace

std::string withoutWrappers(std::string_view text) {
  std::string whole;
  std::string line;
  for (std::size_t i = 0; i <= text.size(); ++i) {
    if (i == text.size() || text[i] == '\n' || (text[i] == '\r' && !text.substr(i).starts_with("\r\n"))) {
      appendBare(whole, std::exchange(line, ""));
      if (i < text.size()) whole += '\n';
    } else if (text.substr(i).starts_with("\x1b[")) {
      i = std::min(text.find_first_not_of("0123456789;", i + 2), text.size() - 1);
    } else {
      line += text[i];
    }
  }
  return whole;
}

std::string withoutEscapes(std::string_view text) {
  Scanner scanner(text);
  const bool isQuoted = scanner.accept("'") || scanner.accept("\"");
  const std::string_view inside = scanner.rest().substr(0, scanner.rest().find_last_of("'\""));
  if (!isQuoted || inside.find('\n') != std::string_view::npos ||
      inside.find("\\n") == std::string_view::npos)
    return std::string(text);
  std::string lines;
  for (std::size_t i = 0; i < inside.size(); ++i) {
    const bool isEscape = inside[i] == '\\' && i + 1 < inside.size();
    const char c = inside[isEscape ? ++i : i];
    lines += !isEscape ? c : c == 'n' ? '\n' : c == 't' || c == 'r' ? ' ' : c;
  }
  return lines;
}

std::string withoutRepr(std::string_view text) {
  Scanner scanner(text);
  if (!scanner.accept("xorlane.")) scanner.accept("xl.");
  if (!scanner.accept("parse_layout (")) return std::string(text);
  const std::string_view quote = scanner.sees("'") ? "'" : "\"";
  scanner.expect(quote);
  std::string inside;
  std::string_view rest = scanner.rest();
  for (; !rest.empty() && !rest.starts_with(quote); rest.remove_prefix(1)) {
    if (rest.size() > 1 && rest.front() == '\\') rest.remove_prefix(1);
    inside += rest.front();
  }
  scanner.skip(scanner.rest().size() - rest.size());
  scanner.expect(std::string(quote) + " )");
  if (!scanner.atEnd()) scanner.refuse("the end of the text");
  return inside;
}

}  // namespace xorlane
