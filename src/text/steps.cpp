#include "steps.h"

namespace attn_run::text {
namespace {

std::string rewrite(NormalForm form, Piece piece) { return to_normal_form(piece.text, form); }
std::string rewrite(Lowercase, Piece piece) { return to_lowercase(piece.text); }
std::string rewrite(ToByteAlphabet, Piece piece) { return to_byte_alphabet(piece.text); }
std::string rewrite(const Replace& step, Piece piece) {
  return step.pattern.replace(piece.text, step.content);
}

std::string rewrite(Strip step, Piece piece) {
  const std::string_view text = step.left ? without_leading_space(piece.text) : piece.text;
  return std::string(step.right ? without_trailing_space(text) : text);
}

std::string rewrite(const Prepend& step, Piece piece) {
  const bool may_apply = step.when == Prepend::When::if_absent || piece.starts_input;
  const bool applies =
      step.when == Prepend::When::always || (may_apply && !piece.text.starts_with(step.content));
  return std::string(applies ? step.content : "").append(piece.text);
}

// Whether two neighbouring stretches, each a match or not, form one piece.
bool joins(Split::Behavior behavior, bool first_matches, bool second_matches) {
  switch (behavior) {
    case Split::Behavior::merged_with_previous: return !first_matches && second_matches;
    case Split::Behavior::merged_with_next: return first_matches && !second_matches;
    case Split::Behavior::contiguous: return first_matches == second_matches;
    default: return false;
  }
}

template <class Rewrite>
void run(const Rewrite& step, std::span<const Step> later, Piece piece, const PieceVisitor& visit) {
  run_steps(later, {rewrite(step, piece), piece.starts_input}, visit);
}

void run(const Split& step, std::span<const Step> later, Piece piece, const PieceVisitor& visit) {
  Range held;  // a piece that may still grow
  bool held_matches = false;
  const auto release = [&] {
    if (!held_matches || step.behavior != Split::Behavior::removed) run_steps(later, piece.part(held), visit);
    held.begin = held.end;
  };
  const auto take_until = [&](size_t end, bool matches) {
    if (!joins(step.behavior, held_matches, matches)) release();
    held.end = end;
    held_matches = matches;
  };
  step.pattern.for_each_match(piece.text, [&](Range match) {
    if (held.end < match.begin) take_until(match.begin, step.invert);
    take_until(match.end, !step.invert);
  });
  if (held.end < piece.text.size()) take_until(piece.text.size(), step.invert);
  release();
}

}  // namespace

void run_steps(std::span<const Step> steps, Piece piece, const PieceVisitor& visit) {
  if (piece.text.empty()) return;
  if (steps.empty()) return visit(piece);
  std::visit([&](const auto& step) { run(step, steps.subspan(1), piece, visit); }, steps.front());
}

std::string normalize(std::span<const Step> steps, std::string_view text) {
  std::string result;
  run_steps(steps, {text}, [&](Piece piece) { result = piece.text; });
  return result;
}

}  // namespace attn_run::text
