#include "steps.h"

namespace attn_run::text {
namespace {

std::string rewrite(NormalForm form, Piece piece) { return to_normal_form(piece.text, form); }
std::string rewrite(Lowercase, Piece piece) { return to_lowercase(piece.text); }
std::string rewrite(ToByteAlphabet, Piece piece) { return to_byte_alphabet(piece.text); }
std::string rewrite(const Replace& step, Piece piece) {
  return step.pattern.replace(piece.text, step.content);
}

std::string rewrite(const CharacterMap& step, Piece piece) { return step.apply(piece.text); }

std::string rewrite(BertNormalizer step, Piece piece) {
  std::string text;
  text.reserve(piece.text.size());
  for (std::string_view rest = piece.text; !rest.empty();) {
    if (rest[0] >= ' ' && rest[0] <= '~') {
      text += rest[0];
      rest.remove_prefix(1);
      continue;
    }
    const auto [code, size] = first_character(rest);
    if (step.spaces_chinese && is_ideograph(code)) {
      text.append(" ").append(rest.substr(0, size)).append(" ");
    } else if (!step.cleans || !is_control(code)) {
      text += step.cleans && is_space(code) ? " " : rest.substr(0, size);
    }
    rest.remove_prefix(size);
  }
  if (step.strips_accents) text = without_accents(text);
  return step.lowercases ? to_lowercase(text) : text;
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

void run(SplitWords step, std::span<const Step> later, Piece piece, const PieceVisitor& visit) {
  size_t begin = 0;
  for (size_t at = 0; at < piece.text.size();) {
    if (piece.text[at] >= 'a' && piece.text[at] <= 'z') {
      ++at;
      continue;
    }
    const auto [code, size] = first_character(piece.text.substr(at));
    const bool is_gap = is_space(code);
    if (is_gap || (step.isolates_punctuation && is_punctuation(code))) {
      run_steps(later, piece.part({begin, at}), visit);
      if (!is_gap) run_steps(later, piece.part({at, at + size}), visit);
      begin = at + size;
    }
    at += size;
  }
  run_steps(later, piece.part({begin, piece.text.size()}), visit);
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
