#include <charconv>
#include <cstring>
#include <nlohmann/json.hpp>

#include "attn_run/base/json.h"
#include "attn_run/inspect/attention_blocks.h"
#include "attn_run/inspect/top_keys.h"
#include "label.h"
#include "weight_text.h"
#include "writers.h"

namespace attn_run {
namespace {

size_t most_pair_bytes(size_t tokens) { return std::to_string(tokens).size() + max_weight_text + 3; }

// The text of one block. Every item ends with a comma, which a closing bracket replaces.
class BlockText {
 public:
  void format(const AttentionMap& map, const AttentionBlock& block, ConstRows weights) {
    const size_t tokens = weights.columns;
    const size_t row_bytes =
        map.top_keys ? std::min(map.top_keys, tokens) * most_pair_bytes(tokens) : tokens * max_weight_text;
    buffer_.resize(std::max(buffer_.size(), weights.rows * (row_bytes + 2) + 2 * weight_text_slack));
    end_ = buffer_.data();
    if (block.positions.begin == map.queries.begin) {
      if (block.matrix == 0) open();
      open();
    }
    for (size_t row = 0; row < weights.rows; ++row) {
      const Range visible = map.layers[block.layer].visible(block.positions.begin + row);
      if (map.top_keys) {
        add_pairs(top_.find(weights[row], visible, map.top_keys));
      } else {
        add_row(weights[row], visible);
      }
    }
    if (block.positions.end == map.queries.end) {
      close();
      if (block.matrix + 1 < map.matrices(block.layer)) return;
      close();
      if (block.layer + 1 == map.layers.size()) --end_;
    }
  }

  std::string_view text() const { return {buffer_.data(), end_}; }

 private:
  void open() { *end_++ = '['; }

  void close() {
    end_[-1] = ']';
    *end_++ = ',';
  }

  void add_zeros(size_t count) {
    constexpr std::string_view run = "0,0,0,0,0,0,0,0,";
    for (size_t at = 0; at < 2 * count; at += run.size()) std::memcpy(end_ + at, run.data(), run.size());
    end_ += 2 * count;
  }

  void add_row(std::span<const float> row, Range visible) {
    open();
    add_zeros(visible.begin);
    end_ = write_weights(row.subspan(visible.begin, visible.size()), end_);
    add_zeros(row.size() - visible.end);
    close();
  }

  void add_pairs(std::span<const KeyWeight> pairs) {
    open();
    for (const KeyWeight& pair : pairs) {
      open();
      end_ = std::to_chars(end_, end_ + weight_text_slack, pair.key).ptr;
      *end_++ = ',';
      end_ = write_weights({&pair.weight, 1}, end_);
      close();
    }
    close();
  }

  std::vector<char> buffer_;
  char* end_ = nullptr;
  TopKeys top_;
};

Json offsets_json(std::span<const Range> offsets) {
  Json list = Json::array();
  for (const Range& offset : offsets) list.push_back(Json::array({offset.begin, offset.end}));
  return list;
}

// The weights of a selection that has no rows.
std::string empty_matrices(const AttentionMap& map) {
  Json layers = Json::array();
  for (size_t layer = 0; layer < map.layers.size(); ++layer) {
    layers.push_back(Json::array_t(map.matrices(layer), Json::array()));
  }
  return layers.dump();
}

}  // namespace

std::string dump_header(const AttentionMap& map) {
  Json layers = Json::array();
  Json heads = Json::array();
  Json windows = Json::array();
  for (const AttentionMap::Layer& layer : map.layers) {
    layers.push_back(layer.number);
    heads.push_back(map.merge ? Json::array({merge_name(*map.merge)}) : Json(layer.heads));
    windows.push_back(layer.window);
  }
  Json queries = Json::array();
  for (size_t query = map.queries.begin; query < map.queries.end; ++query) queries.push_back(query);

  Json header;
  header["format"] = "attn-run/attention";
  header["version"] = 1;
  header["model"] = map.model;
  header["precision"] = map.precision;
  if (map.has_encoder) header["stack"] = name_of(map.kind);
  header["text"] = map.text;
  header["tokens"] = map.tokens;
  header["token_ids"] = map.token_ids;
  header["offsets"] = offsets_json(map.offsets);
  if (map.source) {
    header["key_text"] = map.source->transcript.text;
    header["key_tokens"] = map.key_tokens();
    header["key_token_ids"] = map.key_ids();
    header["key_offsets"] = offsets_json(map.source->transcript.offsets);
  }
  header["prompt_tokens"] = map.prompt_tokens;
  header["layers"] = std::move(layers);
  header["heads"] = std::move(heads);
  header["queries"] = std::move(queries);
  if (std::ranges::any_of(map.layers, &AttentionMap::Layer::window)) header["windows"] = std::move(windows);
  if (map.top_keys) header["top_keys"] = map.top_keys;
  return header.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void write_json(const AttentionMap& map, OutputFile& file, size_t threads) {
  std::string header = dump_header(map);
  header.back() = ',';
  header += "\"attention\":";
  if (map.queries.size() == 0) return file.write(header + empty_matrices(map) + "}\n");
  file.write(header + "[");
  stream_blocks<BlockText>(
      map, threads,
      [&](const AttentionBlock& block, ConstRows rows, BlockText& part) { part.format(map, block, rows); },
      [&](const AttentionBlock&, const BlockText& part) { file.write(part.text()); });
  file.write("]}\n");
}

uint64_t most_json_bytes(const AttentionMap& map, size_t tokens) {
  const uint64_t matrices = count_matrices(map);
  const uint64_t rows = matrices * map.queries.size();
  const size_t keys = most_keys(map, tokens);
  const uint64_t frame = header_bytes(map, tokens) + 8 * matrices + 2 * rows;
  if (map.top_keys) return frame + count_cells(map, map.top_keys) * most_pair_bytes(keys);
  const uint64_t visible = count_cells(map, keys);
  return frame + visible * max_weight_text + (rows * keys - visible) * 2;
}

}  // namespace attn_run
