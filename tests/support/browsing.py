"""What a person does with prebake's pages inside Airflow."""

import re

from playwright.sync_api import expect

LIGHT, DARK = "rgb(245, 246, 248)", "rgb(15, 20, 28)"

expect.set_options(timeout=120_000)


def follow_report_link(page, run, task):
    page.goto(f"/dags/{run.dag}/runs/{run.id}/tasks/{task}/details")
    page.get_by_role("link", name="Report", exact=True).click()


def walk_through_the_frame(page, dataset, failed_task):
    """From a page of prebake's. The dataset has a live release, and its last run failed."""
    page.get_by_role("link", name="Airflow", exact=True).click()
    menu, frame = page.get_by_role("link", name="Datasets"), page.frame_locator("iframe")
    menu.click()
    frame.get_by_role("row").filter(has_text=dataset).filter(has_text="live").get_by_role("link").last.click()
    frame.get_by_role("link", name="Rejects").click()
    expect(frame.locator("#rejects")).to_be_in_viewport()

    expect(frame.locator("body")).to_have_css("background-color", LIGHT)
    page.get_by_role("button", name="User").click()
    page.get_by_role("menuitem", name="Appearance").click()
    page.get_by_role("menuitemradio", name="Dark Mode").click()
    expect(frame.locator("body")).to_have_css("background-color", DARK)

    menu.click()
    frame.get_by_role("link", name="last run failed").click()
    frame.get_by_role("link", name="The task and its log").click()
    expect(page).to_have_url(re.compile(f"/tasks/{failed_task}$"))
    expect(page.get_by_role("link", name="Logs", exact=True)).to_be_visible()

    page.goto("/plugin/prebake/prebake/no-such-dataset/")
    expect(frame.get_by_role("heading")).to_have_text("Not Found")
    frame.get_by_role("link", name="Go to Airflow").click()
    expect(page.locator("iframe")).to_have_count(0)

    page.goto(f"/prebake/{dataset}/")
    expect(page.locator("body")).to_have_css("background-color", DARK)
