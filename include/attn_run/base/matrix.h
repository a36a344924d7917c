#pragma once

#include <cstddef>
#include <span>
#include <type_traits>

namespace attn_run {

constexpr size_t divide_up(size_t count, size_t unit) { return (count + unit - 1) / unit; }
constexpr size_t round_up(size_t count, size_t unit) { return divide_up(count, unit) * unit; }

// The indices from `begin` up to, but not including, `end`.
struct Range {
  size_t begin = 0;
  size_t end = 0;

  size_t size() const { return end - begin; }
  bool contains(size_t index) const { return begin <= index && index < end; }

  // For `for (size_t i : range.indices())`.
  struct Indices {
    struct Iterator {
      size_t index;
      size_t operator*() const { return index; }
      void operator++() { ++index; }
      bool operator==(const Iterator&) const = default;
    };
    Iterator first, past;
    Iterator begin() const { return first; }
    Iterator end() const { return past; }
  };
  Indices indices() const { return {{begin}, {end}}; }
};

// Part `part` of `items` things split evenly, in order, into `parts`.
constexpr Range even_part(size_t items, size_t part, size_t parts) {
  return {items * part / parts, items * (part + 1) / parts};
}

// A view of `rows` rows of `columns` elements, `stride` elements apart.
template <class T>
struct Matrix {
  T* data = nullptr;
  size_t rows = 0;
  size_t columns = 0;
  size_t stride = columns;

  std::span<T> operator[](size_t row) const { return {data + row * stride, columns}; }
  Matrix slice(Range range) const { return {data + range.begin * stride, range.size(), columns, stride}; }
  Matrix columns_from(size_t first, size_t count) const { return {data + first, rows, count, stride}; }

  operator Matrix<const T>() const requires(!std::is_const_v<T>) { return {data, rows, columns, stride}; }
};

using Rows = Matrix<float>;
using ConstRows = Matrix<const float>;

}  // namespace attn_run
