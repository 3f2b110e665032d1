#pragma once

#include "layout/text/scanner.h"
#include "xorlane/layout.h"

namespace xorlane {

/// A CuTe layout, perhaps swizzled, as a map from "dim0", "dim1" and so on to "offset".
LinearLayout parseCute(Scanner& scanner);

}  // namespace xorlane
