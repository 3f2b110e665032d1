// Reads the named parts of a JSON object, an MLIR attribute or a Python call.
#pragma once

#include <functional>

#include "layout/text/scanner.h"
#include "xorlane/layout.h"

namespace xorlane {

struct NamedField {
  /// The field's accepted names. An error message shows the first, or for Python the last.
  std::vector<std::string_view> keys;
  std::function<void()> read;
  bool isRequired = false;
};

struct Syntax {
  std::string_view open;
  std::string_view close;
  std::string_view separator;
  /// In a Python call, the first values may come without keys, in the order of the fields. Any may be None.
  bool isPython = false;
};

/// Calls each field's `read` when the scanner reaches its value. Keys come in any order, and each at most
/// once.
void readFields(Scanner& scanner, const Syntax& syntax, const std::vector<NamedField>& fields);

/// These two read lists in square or round brackets.
std::vector<Word> readNumbers(Scanner& scanner);
std::vector<LinearLayout::Basis> readBases(Scanner& scanner);

}  // namespace xorlane
