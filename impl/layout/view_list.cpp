#include "layout/view_list.h"

namespace shardproof::detail {

ViewList::ViewList(std::initializer_list<View> views) {
  for (const View& view : views) push_back(view);
}

View ViewList::operator[](size_t i) const {
  View view = form(i).view;
  view.data = data(i);
  return view;
}

View ViewList::part(size_t i, const Box& box) const {
  return (*this)[i].part(box);
}

void ViewList::push_back(const View& view, Dtype sent_as) {
  entries_.push_back({view.data, find_or_add(view, sent_as ? sent_as : view.dtype)});
}

void ViewList::set(size_t i, const View& view, Dtype sent_as) {
  entries_[i] = {view.data, find_or_add(view, sent_as ? sent_as : view.dtype)};
}

int ViewList::find_or_add(const View& view, Dtype sent_as) {
  const auto is_its_form = [&](int number) {
    const View& known = forms_[number].view;
    return known.size == view.size && known.stride == view.stride && known.dtype == view.dtype &&
           known.device == view.device && known.conj == view.conj && known.neg == view.neg &&
           forms_[number].sent_as == sent_as;
  };
  if (!forms_.empty() && is_its_form(latest_form_)) return latest_form_;

  size_t hash = view.dtype->size;
  for (size_t d = 0; d < view.size.size(); ++d) {
    hash = (hash * 1'000'003 + view.size[d]) * 1'000'003 + view.stride[d];
  }
  for (auto [known, end] = forms_by_hash_.equal_range(hash); known != end; ++known) {
    if (is_its_form(known->second)) return latest_form_ = known->second;
  }
  latest_form_ = static_cast<int>(forms_.size());
  forms_by_hash_.emplace(hash, latest_form_);
  forms_.push_back({view, sent_as, volume(view.size) * sent_as->size, view.extent(),
                    sent_as == view.dtype && view.is_contiguous_bytes()});
  forms_.back().view.data = nullptr;
  return latest_form_;
}

}  // namespace shardproof::detail
