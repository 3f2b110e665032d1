#include "jit/json/fields.h"

namespace xorlane::json {
namespace {

constexpr std::size_t kMostDepth = 16;
constexpr std::size_t kMostFields = 64;

/// A first pass over the text, which builds nothing. It refuses input that would cost the parser a deep stack
/// or more than linear time. It also refuses a repeated key, whose first value the parser would drop. The
/// parser's own callback cannot do this job, because with a callback the parser searches a list again after
/// each object in it.
class Checker : public nlohmann::json_sax<Value> {
 public:
  explicit Checker(const std::string& what) : what_(what) {}

  bool start_object(std::size_t /*size*/) override { return open(); }
  bool start_array(std::size_t /*size*/) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool key(std::string& name) override {
    std::vector<std::string>& keys = keys_.back();
    if (std::ranges::count(keys, name) > 0)
      fail("{} has the field `{:.64}` twice in one object", what_, name);
    if (keys.size() == kMostFields) fail("{} has an object of more than {} fields", what_, kMostFields);
    keys.push_back(name);
    return true;
  }
  bool parse_error(std::size_t /*at*/, const std::string& /*token*/, const Value::exception& error) override {
    const std::string_view cause = error.what();
    fail("{} is not JSON in UTF-8: {:?}", what_, cause.substr(cause.find(' ') + 1, 200));
  }

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(std::int64_t /*value*/) override { return true; }
  bool number_unsigned(std::uint64_t /*value*/) override { return true; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return true; }
  bool string(std::string& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }

 private:
  bool open() {
    if (keys_.size() == kMostDepth) fail("{} is nested more than {} deep", what_, kMostDepth);
    keys_.emplace_back();
    return true;
  }
  bool close() {
    keys_.pop_back();
    return true;
  }

  const std::string& what_;
  /// The keys so far of each object or list that is open.
  std::vector<std::vector<std::string>> keys_;
};

}  // namespace

Value parse(std::string_view text, const std::string& what) {
  Checker checker(what);
  Value::sax_parse(text, &checker);
  return Value::parse(text);
}

}  // namespace xorlane::json
