#include "attn_run/report/answer_dump.h"

#include "attn_run/report/dump.h"

namespace attn_run {
namespace {

size_t most_tokens(const Plan& plan) { return plan.prompt.ids.size() + plan.max_tokens; }

Selection checked(Selection selection, const Model& model, const Plan& plan,
                  std::span<const std::filesystem::path> files, uint64_t max_bytes) {
  const AttentionMap outline = outline_of(model, selection, plan.prompt.ids.size(), most_tokens(plan));
  for (const std::filesystem::path& file : files) check_dump(outline, most_tokens(plan), file, max_bytes);
  return selection;
}

}  // namespace

AnswerDump::AnswerDump(const Model& model, const Compute& compute, const Plan& plan, Selection selection,
                       std::vector<std::filesystem::path> files, uint64_t max_bytes)
    : recorder_(model, *compute.kernels, checked(std::move(selection), model, plan, files, max_bytes),
                plan.prompt.ids.size(), most_tokens(plan)),
      files_(std::move(files)),
      threads_(compute.threads),
      cache_bytes_(divide_up(most_tokens(plan), page_size) * model.config().attention.page_bytes()) {}

AttentionMap AnswerDump::map(const Answer& answer) const {
  std::vector<TokenId> tokens = answer.plan().prompt.ids;
  tokens.insert(tokens.end(), answer.result().token_ids.begin(), answer.result().token_ids.end());
  return recorder_.map(tokens);
}

std::vector<uint64_t> AnswerDump::write(const Answer& answer) const {
  const AttentionMap attention = map(answer);
  std::vector<uint64_t> sizes;
  sizes.reserve(files_.size());
  for (const std::filesystem::path& file : files_) sizes.push_back(write_dump(attention, file, threads_));
  return sizes;
}

}  // namespace attn_run
