#include "layout/lint/locations.h"

#include <fmt/format.h>

#include "layout/lint/statements.h"

namespace xorlane {

std::string sourceOf(std::string_view location, const Locations& aliases) {
  constexpr int kMostAliases = 16;  // Aliases may form a cycle.
  for (int followed = 0; !location.empty() && followed <= kMostAliases;) {
    const std::string_view token = location.substr(0, lengthOfToken(location));
    location.remove_prefix(token.size());
    if (token.starts_with('#')) {
      const auto found = aliases.find(token);
      if (found != aliases.end()) location = found->second;
      ++followed;
    } else if (token.size() > 2 && token.starts_with('"') && location.starts_with(':')) {
      return fmt::format("{}{}", token.substr(1, token.size() - 2),
                         location.substr(0, location.find_first_not_of("0123456789", 1)));
    }
  }
  return "";
}

}  // namespace xorlane
