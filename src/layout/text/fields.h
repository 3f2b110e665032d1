// Reads the named parts of a JSON object, an MLIR attribute or a Python call.
#pragma once

#include <functional>

#include "layout/text/scanner.h"
#include "xorlane/layout.h"

namespace xorlane {

struct NamedField {
  /// Its spellings. A message gives the first, or for Python the last.
  std::vector<std::string_view> keys;
  std::function<void()> read;
  bool isRequired = false;
};

struct Syntax {
  std::string_view open;
  std::string_view close;
  std::string_view separator;
  /// Values may then come first without their keys, in the order of the fields, and any may be None.
  bool isPython = false;
};

/// Keys come in any order, each once.
void readFields(Scanner& scanner, const Syntax& syntax, const std::vector<NamedField>& fields);

/// In square or round brackets.
std::vector<Word> readNumbers(Scanner& scanner);
std::vector<LinearLayout::Basis> readBases(Scanner& scanner);

}  // namespace xorlane
