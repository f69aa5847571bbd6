//! The journeys that are left out on Windows, so that each shows as ignored, with its reason.
//! `tests/wine.sh` fails if one is missing here.

macro_rules! not_run {
    ($($reason:literal: $($name:ident)*;)*) => {$($(
        #[test]
        #[ignore = $reason]
        fn $name() {
            panic!($reason);
        }
    )*)*};
}

not_run! {
    "the faulty and the small disk stand in for the C library, and Wine's server opens the files":
        two_workers_do_not_count_on_the_same_room
        a_command_counts_against_the_daemon_for_as_long_as_it_lives
        the_largest_proof_makes_room_for_a_later_test
        workers_on_a_tight_disk_finish_with_proofs_and_no_write_fails
        a_test_with_no_room_for_a_proof_waits_while_lines_that_fit_run
        a_command_waits_for_room_unless_it_asks_for_a_lower_power
        a_small_work_disk_does_not_limit_a_proof_on_another
        work_folders_share_the_room_of_their_residue_dir
        slow_a_kill_at_any_operation_costs_no_proof_and_leaves_no_residue
        slow_a_disk_that_fills_during_a_test_blocks_it_and_costs_no_proof
        slow_a_prp_test_and_its_proof_outlive_any_failed_read
        slow_an_unchecked_state_outlives_any_failed_read
        slow_an_ll_test_outlives_any_failed_read
        slow_a_certification_outlives_any_failed_read
        slow_an_attempt_at_p_minus_1_outlives_any_failed_read
        slow_lines_from_a_pool_and_an_add_file_outlive_any_failed_read
        slow_a_pending_result_and_a_dead_lock_outlive_any_failed_read
        slow_a_daemon_that_fails_a_read_goes_on_or_ends_with_everything_kept
        checkpoints_that_stay_unreadable_are_waited_for
        a_kill_at_any_operation_leaves_one_result_for_each_line
        an_edit_that_is_killed_at_any_operation_loses_no_line
        a_clean_that_is_killed_at_any_operation_is_finished_by_the_next
        slow_a_disk_that_fills_at_any_operation_is_ridden_out
        slow_a_disk_that_turns_read_only_at_any_operation_is_ridden_out
        computing_goes_on_and_old_files_stay_whole
        a_start_on_a_full_disk_waits_for_room
        slow_a_worker_that_computes_on_without_checkpoints_says_so_until_they_are_saved
        a_worker_that_retries_an_unreadable_checkpoint_is_blocked_throughout
        a_kill_or_a_full_disk_leaves_the_old_pauses_or_the_new
        a_proof_outlasts_the_removal_of_its_line_a_pause_and_a_clean
        a_residue_that_cannot_be_read_is_waited_for
        a_proof_that_cannot_be_read_is_not_made_a_second_time
        a_signal_during_the_build_loses_nothing;

    "Windows has no owners and modes, and Wine enforces no access lists":
        a_run_as_root_leaves_everything_in_a_users_folder_to_that_user
        a_run_as_root_leaves_older_results_readable_to_the_owner_of_the_work_file
        ids_get_no_more_readers_than_their_work_file_has
        files_that_another_user_left_skip_only_their_own_lines
        a_folder_for_proofs_that_cannot_be_written_skips_the_line_before_its_test
        another_users_work_file_holds_up_no_result_and_their_daemon_lock_ends_the_run;

    "Windows cannot replace an open file: see open_files":
        every_line_of_a_file_that_stays_open_is_run_once
        half_a_line_waits_for_its_end_even_through_a_kill;

    "Windows cannot rename a folder that has an open file":
        a_disk_that_goes_during_a_run_costs_no_residue_however_the_run_ends;

    "Windows has no named pipes among its files":
        slow_a_worker_whose_disk_hangs_is_blocked;

    "Windows has no SIGHUP: see stopping":
        each_signal_saves_and_the_test_resumes
        a_hangup_is_ignored_under_nohup;

    "it needs a Unix terminal":
        a_terminal_gets_a_bar
        clean_asks_on_a_terminal_and_looks_again_after_the_answer
        work_goes_on_and_the_log_rotates_after_the_terminal_has_closed;

    "Windows has no systemd":
        systemd_hears_that_the_daemon_is_ready_alive_and_stopping
        systemd_accepts_the_unit_and_the_daemon_its_command;

    "it measures through /proc":
        random_kills_lose_and_repeat_nothing
        memory_handles_and_threads_stay_flat
        junk_lines_take_little_memory_and_little_of_the_log
        slow_junk_lines_up_to_the_limit_take_little_memory;

    "it needs sensors or serial numbers in sysfs":
        an_arc_shows_its_temperature_and_the_power_that_its_energy_count_gives
        an_amd_card_shows_its_own_queries
        slow_the_load_follows_the_temperature_and_falls_when_the_sensor_fails
        an_address_that_fits_two_cards_gives_no_unique_id
        selection_narrows_the_list_and_keeps_the_indexes;

    "it is about Linux's drivers: see the_advice_on_drivers_is_for_windows":
        no_loader_has_its_own_advice
        no_driver_has_its_own_advice
        no_device_has_its_own_advice;

    "Windows cannot mount a single file":
        as_root_a_work_file_that_is_a_mount_point_is_named_and_keeps_its_result;

    "Wine has no symbolic links":
        a_file_that_cannot_be_reached_is_not_taken_for_a_missing_one;

    "Wine cannot store a name that is not Unicode":
        folders_whose_names_are_not_unicode_reach_the_workers;
}
