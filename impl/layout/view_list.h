// A list of views that takes 16 bytes for each.
//
// A model repeats its layers, so its views differ in little but their addresses. With many small
// tensors, the page faults of bookkeeping cost more than moving the data does. So all else about a
// view, its form, is stored once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <unordered_map>
#include <utility>
#include <vector>

#include "layout/view.h"

namespace shardproof::detail {

class ViewList {
 public:
  struct Form {
    View view;        // Without an address.
    Dtype sent_as;    // The dtype that the values have in a message.
    int64_t bytes;    // Their size there.
    int64_t extent;   // As View::extent.
    bool is_as_sent;  // Whether the bytes at the view's address are those of the message.

    bool is_plain_on_host() const { return is_as_sent && view.device.is_host(); }
  };

  ViewList() = default;
  ViewList(std::initializer_list<View> views);

  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  void reserve(size_t count) { entries_.reserve(count); }

  View operator[](size_t i) const;
  View part(size_t i, const Box& box) const;
  std::byte* data(size_t i) const { return entries_[i].data; }
  const Form& form(size_t i) const { return forms_[entries_[i].form]; }

  // Starts to fetch a view's first bytes, if there is such a view. Each small tensor lies on
  // another page, and a copy would otherwise wait for that page's address to be translated.
  void prefetch(size_t i) const {
    if (i < size()) __builtin_prefetch(data(i));
  }

  // Views with the same number have the same form. It is a position in `forms`.
  int form_number(size_t i) const { return entries_[i].form; }
  const std::vector<Form>& forms() const { return forms_; }

  // `sent_as` is by default the view's own dtype. These invalidate references to forms.
  void push_back(const View& view, Dtype sent_as = nullptr);
  void set(size_t i, const View& view, Dtype sent_as = nullptr);

  // Appends a view with the form of that number.
  void push_back(std::byte* data, int form) { entries_.push_back({data, form}); }

 private:
  struct Entry {
    std::byte* data;
    int form;
  };

  int find_or_add(const View& view, Dtype sent_as);

  std::vector<Entry> entries_;
  std::vector<Form> forms_;
  std::unordered_multimap<size_t, int> forms_by_hash_;
  int latest_form_ = 0;
};

// Appends the same box of many views of one list to another list. While the views have the same
// form, that takes a single addition.
class PartAppender {
 public:
  explicit PartAppender(Box box) : box_(std::move(box)) {}

  // Every call must be given the same two lists.
  void append(const ViewList& from, size_t i, ViewList& to) {
    if (from.form_number(i) == from_form_) return to.push_back(from.data(i) + offset_, to_form_);
    to.push_back(from.part(i, box_));
    from_form_ = from.form_number(i);
    to_form_ = to.form_number(to.size() - 1);
    offset_ = to.data(to.size() - 1) - from.data(i);
  }

 private:
  Box box_;
  int from_form_ = -1;
  int to_form_ = -1;
  ptrdiff_t offset_ = 0;
};

}  // namespace shardproof::detail
