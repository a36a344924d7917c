#include "listing.h"

#include <exception>

namespace attn_run::hub {
namespace {

constexpr int listing_format = 1;

Json cache_entry(const Json& file) {
  Json entry{{"size", file.at("size")}, {"blob_id", file.at("oid")}};
  if (file.contains("lfs") && !file["lfs"].is_null()) {
    entry["lfs_sha256"] = file["lfs"].at("oid");
    entry["lfs_size"] = file["lfs"].at("size");
  }
  if (file.contains("xetHash")) entry["xet_hash"] = file["xetHash"];
  return entry;
}

}  // namespace

std::optional<Listing> Listing::from_reply(std::string_view text) try {
  const Json entries = parse_json(text);
  Json files = Json::object();
  for (const Json& entry : entries) {
    if (entry.at("type") == "file") files[entry.at("path").get<std::string>()] = cache_entry(entry);
  }
  if (files.empty()) return std::nullopt;
  return Listing(std::move(files));
} catch (const std::exception&) {
  return std::nullopt;
}

std::optional<Listing> Listing::from_cache(std::string_view text) try {
  Json stored = parse_json(text);
  if (stored.at("format_version") != listing_format || !stored.at("files").is_object()) return std::nullopt;
  return Listing(std::move(stored["files"]));
} catch (const std::exception&) {
  return std::nullopt;
}

std::string Listing::for_cache() const {
  return Json{{"format_version", listing_format}, {"files", files_}}.dump(1);
}

}  // namespace attn_run::hub
