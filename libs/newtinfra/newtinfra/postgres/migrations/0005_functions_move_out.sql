-- Version 0.1.0 created these in its migrations. They are now installed from functions/, after the migrations.

DROP FUNCTION IF EXISTS
    tombstone_name, erase_session, inbox_due, scheduled, wake_runners, lease_held, turn_open, shown_state,
    lock_session, create_sessions, store_flags, accept_events, withdraw_event, retry_events, cancel_turn,
    pause_session, delete_session, fork_session, append_outside_turn, record_message, file_events,
    drop_webhook, next_events, claim_sessions, read_waiting, commit_turn, release_session, write_sessions,
    webhook_delivered;

DROP TYPE IF EXISTS session_write, lease_release, turn_commit, new_timer, arrival;
