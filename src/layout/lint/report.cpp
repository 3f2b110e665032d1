// Writes a Lint as text, as JSON and as an HTML page.
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <set>

#include "layout/pictures/picture.h"
#include "xorlane/lint.h"

namespace xorlane {
namespace {

using Json = nlohmann::ordered_json;
constexpr int kMostPictured = 24;
constexpr int kCorner = 16;

std::string_view nameOfMethod(Conversion::Method method) {
  return std::array{"renaming", "shuffles", "shared memory"}.at(static_cast<std::size_t>(method));
}

std::string_view nameOfDirection(Direction direction) {
  return direction == Direction::read ? "read" : "write";
}

/// The different targets of the findings, or the dump's if there are no findings.
std::set<std::string> targetsOf(const Lint& lint) {
  std::set<std::string> names{lint.target.name};
  for (const Finding& finding : lint.findings) names.insert(finding.target.name);
  return names;
}

/// Control characters and stray bytes of a dump must not reach a terminal.
std::string printable(const std::string& text) {
  const std::string quoted = Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
  std::string plain = Json::parse(quoted);
  std::ranges::replace_if(plain, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  return plain;
}

std::string headingOf(const Finding& finding, bool namesTarget) {
  return printable(fmt::format("line {}: {} of {} x {} bits, {:g} cycles{}{}", finding.line, finding.op,
                               finding.shape, finding.elementBits, finding.cost,
                               namesTarget ? " on " + finding.target.name : "",
                               finding.source.empty() ? "" : ", from " + finding.source));
}

std::vector<std::string> linesOf(const Finding& finding) {
  std::vector<std::string> lines;
  if (finding.unit == Unit::tensorMemory) {
    lines.push_back(fmt::format("tensor memory {}: {:g} registers a thread",
                                nameOfDirection(finding.direction), finding.cost));
  } else if (finding.unit != Unit::threads) {
    lines.push_back(
        fmt::format("by {}: the warp only issues it, and computes no addresses", nameOf(finding.unit)));
  }
  if (const auto& conversion = finding.conversion) {
    lines.push_back(fmt::format("by {}", nameOfMethod(conversion->method)));
    if (const auto& swizzle = conversion->swizzle)
      lines.back() +=
          fmt::format(": {} bytes; vectors of {} in, {} out", bufferBytes(*swizzle, finding.elementBits),
                      swizzle->write.elements, swizzle->read.elements);
    for (const std::string& reason :
         reasonsForSharedMemory(finding.layouts[0], finding.layouts[1], *conversion))
      lines.push_back(reason);
  }
  if (const auto& wide = finding.global) {
    lines.push_back(fmt::format("global: vectors of {}, {} sectors in {} lines, {:.0f}% used", wide->elements,
                                wide->sectors, wide->lines, 100 * wide->efficiency));
  }
  if (const auto& access = finding.shared) {
    lines.push_back(fmt::format(
        "shared {}: {}, {}, {} wavefronts", nameOfDirection(finding.direction),
        access->instruction == Instruction::plain ? fmt::format("vectors of {}", access->conflicts.elements)
                                                  : nameOf(access->instruction, finding.direction),
        access->conflicts.ways == 1 ? "no conflicts"
                                    : fmt::format("{}-way conflicts", access->conflicts.ways),
        access->conflicts.wavefronts));
    if (finding.tma && finding.tma->swizzleBytes > 0)
      lines.back() += fmt::format("; fits TMA's {}-byte swizzle", finding.tma->swizzleBytes);
  }
  if (const auto& better = finding.suggestion) {
    const auto ways = [](const SharedAccess& access) { return access.conflicts.ways; };
    const int most = ways(std::ranges::max(better->accesses, {}, ways));
    lines.push_back(fmt::format("for {} in any use of this memory:",
                                most == 1 ? "no conflicts" : fmt::format("at most {}-way conflicts", most)));
    for (const std::string& text : {better->triton, better->nvmma, better->cute}) {
      if (!text.empty()) lines.push_back("  " + text);
    }
  }
  return lines;
}

std::string summaryOf(const Lint& lint) {
  return fmt::format(
      "{} ops and {} layouts on {}, the costliest first. Costs are a warp's, each time that an op runs.",
      lint.findings.size(), lint.layouts.size(), fmt::join(targetsOf(lint), " and "));
}

Json jsonOf(const BankConflicts& conflicts) {
  return {{"elements", conflicts.elements}, {"ways", conflicts.ways}, {"wavefronts", conflicts.wavefronts}};
}

Json jsonOf(const Finding& finding) {
  Json json{{"line", finding.line},     {"op", finding.op},
            {"source", finding.source}, {"target", finding.target.name},
            {"shape", finding.shape},   {"element_bits", finding.elementBits},
            {"cost", finding.cost},     {"unit", nameOf(finding.unit)}};
  for (const LinearLayout& layout : finding.layouts) json["layouts"].push_back(toText(layout));
  if (const auto& conversion = finding.conversion) {
    Json& own = json["conversion"] = {
        {"method", nameOfMethod(conversion->method)},
        {"reasons", reasonsForSharedMemory(finding.layouts[0], finding.layouts[1], *conversion)}};
    if (const auto& swizzle = conversion->swizzle)
      own.update({{"bytes", bufferBytes(*swizzle, finding.elementBits)},
                  {"write", jsonOf(swizzle->write)},
                  {"read", jsonOf(swizzle->read)}});
  }
  if (const auto& wide = finding.global)
    json["global"] = {{"elements", wide->elements},
                      {"sectors", wide->sectors},
                      {"lines", wide->lines},
                      {"efficiency", wide->efficiency}};
  if (const auto& access = finding.shared) {
    (json["shared"] = jsonOf(access->conflicts))
        .update({{"direction", nameOfDirection(finding.direction)},
                 {"instruction", nameOf(access->instruction, finding.direction)},
                 {"tma_swizzle_bytes", finding.tma ? Json(finding.tma->swizzleBytes) : Json()}});
  }
  if (const auto& better = finding.suggestion)
    json["suggestion"] = {{"triton", better->triton},
                          {"nvmma", better->nvmma},
                          {"cute", better->cute},
                          {"wavefronts", better->wavefronts}};
  return json;
}

std::string picturesOf(const Finding& finding) {
  std::string pictures;
  for (const LinearLayout& layout : finding.layouts) pictures += drawSvg(layout, {.corner = kCorner});
  if (finding.shared && !finding.isPadded)
    pictures += drawSvg(finding.shared->addresses, {.view = View::banks,
                                                    .elementBits = finding.elementBits,
                                                    .target = finding.target,
                                                    .direction = finding.direction});
  return pictures;
}

}  // namespace

std::string nameOf(Unit unit) {
  return std::array{"threads", "tensor memory", "TMA", "tensor cores"}.at(static_cast<std::size_t>(unit));
}

std::string reportAsText(const Lint& lint) {
  const bool targetsDiffer = targetsOf(lint).size() > 1;
  std::string text = summaryOf(lint) + '\n';
  for (const Finding& finding : lint.findings)
    text +=
        fmt::format("\n{}\n  {}\n", headingOf(finding, targetsDiffer), fmt::join(linesOf(finding), "\n  "));
  if (!lint.unread.empty()) text += "\nLeft out:\n";
  for (const std::string& reason : lint.unread) text += fmt::format("  {}\n", printable(reason));
  return text;
}

std::string reportAsJson(const Lint& lint) {
  Json json{{"target", lint.target.name},
            {"findings", Json::array()},
            {"layouts", Json::array()},
            {"unread", lint.unread}};
  for (const Finding& finding : lint.findings) json["findings"].push_back(jsonOf(finding));
  for (const auto& [type, layout] : lint.layouts)
    json["layouts"].push_back({{"type", type}, {"layout", toText(layout)}});
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string reportAsHtml(const Lint& lint, std::string_view title) {
  std::string page =
      fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{0}</title>
<style>
body {{ font-family: sans-serif; margin: 2em; }}
h1, h2, pre, li {{ overflow-wrap: anywhere; white-space: pre-wrap; }}
h2 {{ font-size: 1em; margin: 1.5em 0 0; }}
details {{ overflow-x: auto; }}
svg {{ display: block; margin: 1em 0; }}
</style>
<h1>{0}</h1>
<p>{1}</p>
)",
                  escapedForXml(printable(std::string(title))), escapedForXml(summaryOf(lint)));
  const bool targetsDiffer = targetsOf(lint).size() > 1;
  for (int place = 0; const Finding& finding : lint.findings) {
    page += fmt::format("<h2>{}</h2>\n<pre>{}</pre>\n", escapedForXml(headingOf(finding, targetsDiffer)),
                        escapedForXml(fmt::format("{}", fmt::join(linesOf(finding), "\n"))));
    if (place < kMostPictured && finding.layouts[0].hasInDim("lane") &&
        finding.layouts[0].getNumOutDims() <= 3)
      page += fmt::format("<details{}><summary>Pictures</summary>\n{}</details>\n", place == 0 ? " open" : "",
                          picturesOf(finding));
    ++place;
  }
  if (!lint.unread.empty()) page += "<h2>Left out</h2>\n";
  for (const std::string& reason : lint.unread)
    page += fmt::format("<pre>{}</pre>\n", escapedForXml(printable(reason)));
  return page + "</html>\n";
}

}  // namespace xorlane
