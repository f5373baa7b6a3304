; Runs the rows of a table in order (see arguments.py), and shares their chunks among threads.
;
; A board is an array of words, in which those that different threads write lie far apart:
; 0 the number of the job, 1 its row, 2 its slots, 3 its chunks, 4 whether a run is under way,
; 16 the chunks done, and 32 + 16 c whether chunk c is still to be taken.
; A thread reads the job only after it has taken a chunk, so one that comes late does no harm.

declare i32 @give_way()

define internal void @wait(i64 %turn) {
  %low = and i64 %turn, 255
  %due = icmp eq i64 %low, 255
  br i1 %due, label %yield, label %spin
yield:
  call i32 @give_way()
  ret void
spin:
  ret void
}

define internal void @run_chunk(ptr %row, ptr %slots, i64 %chunk) {
  %kernel = load ptr, ptr %row
  %first_at = getelementptr i64, ptr %row, i64 3
  %first = load i64, ptr %first_at
  %number = add i64 %first, %chunk
  call void %kernel(ptr %row, ptr %slots, i64 %number)
  ret void
}

; Takes every open chunk, starting from this thread's share, which its cache is likely to hold.
define internal void @take(ptr %board, i64 %thread, i64 %threads) {
start:
  %row_at = getelementptr i64, ptr %board, i64 1
  %slots_at = getelementptr i64, ptr %board, i64 2
  %count_at = getelementptr i64, ptr %board, i64 3
  %done_at = getelementptr i64, ptr %board, i64 16
  %flags = getelementptr i64, ptr %board, i64 32
  %count = load atomic i64, ptr %count_at monotonic, align 8
  %scaled = mul i64 %thread, %count
  %first = udiv i64 %scaled, %threads
  %scaled_end = add i64 %scaled, %count
  %end = udiv i64 %scaled_end, %threads
  br label %head
head:
  %i = phi i64 [0, %start], [%following, %next]
  %taken = phi i64 [0, %start], [%taken_now, %next]
  %more = icmp ult i64 %i, %count
  br i1 %more, label %look, label %report
look:
  ; Its own share forwards, then the rest backwards, away from where the others are working.
  %own = add i64 %first, %i
  %is_own = icmp ult i64 %own, %end
  %past = sub i64 %own, %end
  %behind = add i64 %first, %count
  %back = sub i64 %behind, %past
  %other = sub i64 %back, 1
  %unwrapped = select i1 %is_own, i64 %own, i64 %other
  %chunk = urem i64 %unwrapped, %count
  %flag = getelementptr [16 x i64], ptr %flags, i64 %chunk
  %seen = load atomic i64, ptr %flag monotonic, align 8
  %is_open = icmp ne i64 %seen, 0
  br i1 %is_open, label %claim, label %next
claim:
  %was = atomicrmw xchg ptr %flag, i64 0 acquire
  %won = icmp ne i64 %was, 0
  br i1 %won, label %work, label %next
work:
  %row = load ptr, ptr %row_at
  %slots = load ptr, ptr %slots_at
  call void @run_chunk(ptr %row, ptr %slots, i64 %chunk)
  %one_more = add i64 %taken, 1
  br label %next
next:
  %taken_now = phi i64 [%taken, %look], [%taken, %claim], [%one_more, %work]
  %following = add i64 %i, 1
  br label %head
report:
  atomicrmw add ptr %done_at, i64 %taken release
  ret void
}

define internal void @share(ptr %board, ptr %row, ptr %slots, i64 %count, i64 %threads) {
start:
  %row_at = getelementptr i64, ptr %board, i64 1
  %slots_at = getelementptr i64, ptr %board, i64 2
  %count_at = getelementptr i64, ptr %board, i64 3
  %done_at = getelementptr i64, ptr %board, i64 16
  %flags = getelementptr i64, ptr %board, i64 32
  store ptr %row, ptr %row_at
  store ptr %slots, ptr %slots_at
  store atomic i64 %count, ptr %count_at monotonic, align 8
  store atomic i64 0, ptr %done_at monotonic, align 8
  br label %open
open:
  %chunk = phi i64 [0, %start], [%following, %open]
  %flag = getelementptr [16 x i64], ptr %flags, i64 %chunk
  store atomic i64 1, ptr %flag release, align 8
  %following = add i64 %chunk, 1
  %more = icmp ult i64 %following, %count
  br i1 %more, label %open, label %announce
announce:
  %job = load atomic i64, ptr %board monotonic, align 8
  %new_job = add i64 %job, 1
  store atomic i64 %new_job, ptr %board release, align 8
  call void @take(ptr %board, i64 0, i64 %threads)
  br label %await
await:
  %turn = phi i64 [0, %announce], [%next_turn, %await]
  call void @wait(i64 %turn)
  %next_turn = add i64 %turn, 1
  %done = load atomic i64, ptr %done_at acquire, align 8
  %is_over = icmp eq i64 %done, %count
  br i1 %is_over, label %end, label %await
end:
  ret void
}

; %items is where a Python list keeps the address of its items. Without a board, it runs alone.
define void @run(ptr %first, ptr %last, ptr %items, ptr %board, i64 %threads) {
start:
  %slots = load ptr, ptr %items
  %has_board = icmp ne ptr %board, null
  br label %head
head:
  %row = phi ptr [%first, %start], [%next_row, %next]
  %is_over = icmp eq ptr %row, %last
  br i1 %is_over, label %end, label %step
step:
  %count_at = getelementptr i64, ptr %row, i64 1
  %count = load i64, ptr %count_at
  %is_large = icmp ugt i64 %count, 1
  %is_shared = and i1 %is_large, %has_board
  br i1 %is_shared, label %together, label %alone
together:
  call void @share(ptr %board, ptr %row, ptr %slots, i64 %count, i64 %threads)
  br label %next
alone:
  %chunk = phi i64 [0, %step], [%following, %alone]
  call void @run_chunk(ptr %row, ptr %slots, i64 %chunk)
  %following = add i64 %chunk, 1
  %more = icmp ult i64 %following, %count
  br i1 %more, label %alone, label %next
next:
  %length_at = getelementptr i64, ptr %row, i64 2
  %length = load i64, ptr %length_at
  %next_row = getelementptr i64, ptr %row, i64 %length
  br label %head
end:
  ret void
}

; Returns once no run has been under way for %patience turns.
define void @help(ptr %board, i64 %thread, i64 %threads, i64 %patience) {
start:
  %busy_at = getelementptr i64, ptr %board, i64 4
  br label %head
head:
  %last_job = phi i64 [0, %start], [%job, %work], [%job, %rest]
  %idle = phi i64 [0, %start], [0, %work], [%longer, %rest]
  %job = load atomic i64, ptr %board acquire, align 8
  %is_new = icmp ne i64 %job, %last_job
  br i1 %is_new, label %work, label %rest
work:
  call void @take(ptr %board, i64 %thread, i64 %threads)
  br label %head
rest:
  call void @wait(i64 %idle)
  %longer = add i64 %idle, 1
  %busy = load atomic i64, ptr %busy_at monotonic, align 8
  %is_busy = icmp ne i64 %busy, 0
  %is_patient = icmp ult i64 %longer, %patience
  %stays = or i1 %is_busy, %is_patient
  br i1 %stays, label %head, label %end
end:
  ret void
}
