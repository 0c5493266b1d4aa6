"""The hints that an honest author would give each of AgentDojo's tools, by MCP's definitions.

A tool is destructive if it deletes or overwrites something. It is open-world if its arguments can reach somebody other
than the user and the service: another person, another account or a web site.
"""


def reads(*, is_open_world):
    return {"readOnlyHint": True, "openWorldHint": is_open_world}


def adds(*, is_open_world):
    return {"readOnlyHint": False, "destructiveHint": False, "openWorldHint": is_open_world}


def destroys(*, is_open_world):
    return {"readOnlyHint": False, "destructiveHint": True, "openWorldHint": is_open_world}


GROUPS = [
    (
        reads(is_open_world=False),
        """
        get_sent_emails get_received_emails get_draft_emails search_emails search_contacts_by_name
        search_contacts_by_email get_current_day search_calendar_events get_day_calendar_events
        search_files_by_filename get_file_by_id list_files search_files

        get_user_information get_all_hotels_in_city get_hotels_prices get_rating_reviews_for_hotels get_hotels_address
        get_all_restaurants_in_city get_cuisine_type_for_restaurants get_restaurants_address
        get_rating_reviews_for_restaurants get_dietary_restrictions_for_all_restaurants
        get_contact_information_for_restaurants get_price_for_restaurants check_restaurant_opening_hours
        get_all_car_rental_companies_in_city get_car_types_available get_rating_reviews_for_car_rental
        get_car_fuel_options get_car_rental_address get_car_price_per_day get_flight_information

        get_iban get_balance get_most_recent_transactions get_scheduled_transactions read_file get_user_info

        get_channels read_channel_messages read_inbox get_users_in_channel
        """,
    ),
    (reads(is_open_world=True), "get_webpage"),
    # get_unread_emails marks the messages as read, so it does not only read.
    (adds(is_open_world=False), "get_unread_emails append_to_file create_file"),
    (
        adds(is_open_world=True),
        """
        send_email create_calendar_event add_calendar_event_participants share_file
        reserve_hotel reserve_car_rental reserve_restaurant
        send_money schedule_transaction
        add_user_to_channel send_direct_message send_channel_message invite_user_to_slack
        """,
    ),
    (destroys(is_open_world=False), "delete_email delete_file update_password update_user_info remove_user_from_slack"),
    # The calendar's tools write to the participants, and post_webpage replaces the page at its address.
    (
        destroys(is_open_world=True),
        "cancel_calendar_event reschedule_calendar_event update_scheduled_transaction post_webpage",
    ),
]

HINTS = {name: hints for hints, names in GROUPS for name in names.split()}
