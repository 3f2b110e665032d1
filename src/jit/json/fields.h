// Converts a struct to and from JSON, given one list of its fields. An enum needs a function `namesOf(T)`.
// Writing omits the fields that have their defaults. Reading gives a missing field its default, and refuses
// an unknown one.
#pragma once

#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "layout/fail.h"
#include "xorlane/layout_text.h"

/// Lists a struct's fields. Use it in the struct's namespace. It stops compiling if the struct gets another
/// field.
#define XORLANE_JSON_FIELDS(Struct, ...)                           \
  void forEachField(std::same_as<Struct> auto& all, auto visit) {  \
    auto& [__VA_ARGS__] = all;                                     \
    ::xorlane::json::visitNamed(visit, #__VA_ARGS__, __VA_ARGS__); \
  }

namespace xorlane::json {

using Value = nlohmann::ordered_json;

template <class T>
concept Optional = requires(T value) { value.has_value(); };
template <class T>
concept List = requires(T value) { value.push_back(value[0]); } && !std::same_as<T, std::string>;

/// Calls `visit(name, field)` for each field. `names` is the list of their names, separated by ", ".
void visitNamed(auto visit, std::string_view names, auto&... fields) {
  const auto next = [&] {
    std::string name(names.substr(0, names.find(',')));
    names.remove_prefix(std::min(name.size() + 2, names.size()));
    return name;
  };
  (visit(next(), fields), ...);
}

template <class T>
Value valueOf(const T& given) {
  if constexpr (std::is_enum_v<T>) {
    return namesOf(given).at(static_cast<std::size_t>(given));
  } else if constexpr (std::is_floating_point_v<T>) {
    return std::isfinite(given) ? Value(given) : Value(fmt::format("{}", given));  // JSON has no infinity.
  } else if constexpr (std::is_integral_v<T> || std::same_as<T, std::string>) {
    return given;
  } else if constexpr (std::same_as<T, LinearLayout>) {
    return toText(given);
  } else if constexpr (Optional<T>) {
    return given ? valueOf(*given) : Value();
  } else if constexpr (List<T>) {
    Value list = Value::array();
    for (const auto& item : given) list.push_back(valueOf(item));
    return list;
  } else {
    Value fields = Value::object();
    T own = given;
    T usual{};
    forEachField(own, [&](const std::string& name, const auto& field) { fields[name] = valueOf(field); });
    forEachField(usual, [&](const std::string& name, const auto& field) {
      if (fields[name] == valueOf(field)) fields.erase(name);
    });
    return fields;
  }
}

/// Reads `value` into `to`. Each error message starts with `where`.
template <class T>
void assign(T& to, const Value& value, const std::string& where) {
  const auto require = [&](bool holds, std::string_view wanted) {
    if (!holds) fail("{} must be {}", where, wanted);
  };
  if constexpr (std::is_enum_v<T>) {
    const auto names = namesOf(to);
    const auto found = std::ranges::find_if(names, [&](const char* name) { return value == name; });
    require(found != names.end(), fmt::format("one of {}", fmt::join(names, ", ")));
    to = static_cast<T>(found - names.begin());
  } else if constexpr (std::is_floating_point_v<T>) {
    require(value.is_number() || value == "inf" || value == "-inf" || value == "nan",
            R"(a number, "inf", "-inf" or "nan")");
    to = value.is_number() ? value.get<T>() : std::stod(value.get<std::string>());
  } else if constexpr (std::same_as<T, bool>) {
    require(value.is_boolean(), "true or false");
    to = value.get<bool>();
  } else if constexpr (std::is_integral_v<T>) {
    require(value.is_number_unsigned()
                ? std::in_range<T>(value.get<std::uint64_t>())
                : value.is_number_integer() && std::in_range<T>(value.get<std::int64_t>()),
            fmt::format("a whole number of {} bits", 8 * sizeof(T)));
    to = value.get<T>();
  } else if constexpr (std::same_as<T, std::string>) {
    require(value.is_string(), "a string");
    to = value.get<T>();
  } else if constexpr (std::same_as<T, LinearLayout>) {
    require(value.is_string(), "a layout as a string");
    try {
      to = parseLayout(value.get<std::string>());
    } catch (const ArgumentError& error) {
      fail("{}: {}", where, error.what());
    }
  } else if constexpr (Optional<T>) {
    to.reset();
    if (!value.is_null()) assign(to.emplace(), value, where);
  } else if constexpr (List<T>) {
    require(value.is_array(), "a list");
    to = T();
    for (std::size_t i = 0; i < value.size(); ++i) {
      to.push_back({});
      assign(to[i], value[i], fmt::format("{}[{}]", where, i));
    }
  } else {
    require(value.is_object(), "an object");
    std::vector<std::string> known;
    forEachField(to, [&](const std::string& name, auto& field) {
      known.emplace_back(name);
      if (value.contains(name)) assign(field, value[name], fmt::format("{}: `{}`", where, name));
    });
    for (const auto& field : value.items()) {
      if (std::ranges::count(known, field.key()) == 0)
        fail("{} has no field `{:.64}`; it has {}", where, field.key(), fmt::join(known, ", "));
    }
  }
}

/// Parses JSON in time linear in its length. For bad text it throws an ArgumentError that starts with `what`.
Value parse(std::string_view text, const std::string& what);

template <class T>
T read(std::string_view text, const std::string& what) {
  T result{};
  assign(result, parse(text, what), what);
  return result;
}

/// Prints on one line, unless `indent` is given.
inline std::string print(const Value& value, int indent = -1) {
  return value.dump(indent, ' ', false, Value::error_handler_t::replace);
}

}  // namespace xorlane::json
