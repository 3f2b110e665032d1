// Removes the clutter around text that is pasted from a log, a chat or a source file.
#pragma once

#include <string>
#include <string_view>

namespace xorlane {

/// Drops colour codes. It replaces comments, Markdown's marks and a log's `[pass]:` with spaces, so that the
/// remaining text keeps its lines and columns. Quoted strings stay as they are.
std::string withoutWrappers(std::string_view text);

/// Turns a string as Python or JSON shows it, on one line with `\n` for each line break, back into its lines.
/// Any other text stays as it is.
std::string withoutEscapes(std::string_view text);

/// What is inside Python's `parse_layout('...')`, or else the text itself.
std::string withoutRepr(std::string_view text);

}  // namespace xorlane
