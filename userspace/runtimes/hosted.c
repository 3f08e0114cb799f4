#include "userspace/runtimes/runtimes.h"

#define each_attachment(attachment, hosted, operation)                                             \
	for (struct attachment **at_ = (hosted)->attachments, *attachment;                         \
	     at_ < (hosted)->attachments + RUNTIME_COUNT; at_++)                                   \
		if ((attachment = *at_) && attachment->ops->operation)

struct hosted *runtimes_prepare(struct runtimes *runtimes, struct runtime_sample *sample)
{
	struct hosted *hosted = map_get_pointer(&runtimes->by_space, sample->record->space_key);
	if (!hosted)
		return NULL;
	hosted->used_ns = runtimes->processes->files.now_ns;
	hosted->memory.tid = sample->record->tid;
	each_attachment(attachment, hosted, prepare)
		attachment->ops->prepare(attachment, sample);
	return hosted;
}

enum stack_end hosted_step(struct hosted *hosted, struct runtime_sample *sample,
			   struct foreign_step *step)
{
	each_attachment(attachment, hosted, step) {
		enum stack_end end = attachment->ops->step(attachment, sample, step);
		if (end != END_COLD)
			return end;
	}
	return END_COLD;
}

void hosted_mix(struct hosted *hosted, struct runtime_sample *sample, struct user_stack *stack)
{
	each_attachment(attachment, hosted, mix)
		attachment->ops->mix(attachment, sample, stack);
}

wick_id hosted_label(struct hosted *hosted, struct runtime_sample *sample, wick_id labels)
{
	each_attachment(attachment, hosted, label)
		labels = attachment->ops->label(attachment, sample, labels);
	struct wick_profile *profile = sample->sink->profile;
	each_attachment(attachment, hosted, size) {
		if (!attachment->problem)
			continue;
		wick_id more = wick_labels_add_text(profile, labels,
						    wick_string(profile, "runtime_problem"),
						    wick_string(profile, attachment->problem));
		return more == -EEXIST ? labels : more;
	}
	return labels;
}
