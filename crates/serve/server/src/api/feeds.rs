//! The `Feeds` service.

use std::sync::Arc;

use unskew_base::{Result, micros};
use unskew_feeds::{Follow, PageRequest, Post, PostKey, Settings, SettingsPatch, Side};
use unskew_proto::v1;

use super::convert;
use crate::methods::Handlers;
use crate::node::LocalNode;

pub(super) fn register(handlers: &mut Handlers, node: &Arc<LocalNode>) {
    handlers.unary("Feeds/Follow", node, follow);
    handlers.unary("Feeds/Unfollow", node, unfollow);
    handlers.unary("Feeds/Followers", node, followers);
    handlers.unary("Feeds/Following", node, following);
    handlers.unary("Feeds/ExportFollows", node, export_follows);
    handlers.unary("Feeds/Counts", node, counts);
    handlers.unary("Feeds/Post", node, post);
    handlers.unary("Feeds/DeletePost", node, delete_post);
    handlers.unary("Feeds/Posts", node, posts);
    handlers.unary("Feeds/Timeline", node, timeline);
    handlers.unary("Feeds/Status", node, status);
}

async fn follow(node: Arc<LocalNode>, request: v1::FollowRequest) -> Result<v1::FollowResponse> {
    let v1::FollowRequest { namespace, follows } = request;
    node.feeds.follow(&namespace, follows.into_iter().map(edge).collect()).await?;
    Ok(v1::FollowResponse {})
}

async fn unfollow(node: Arc<LocalNode>, request: v1::UnfollowRequest) -> Result<v1::UnfollowResponse> {
    let v1::UnfollowRequest { namespace, follows } = request;
    node.feeds.unfollow(&namespace, follows.into_iter().map(edge).collect()).await?;
    Ok(v1::UnfollowResponse {})
}

async fn followers(node: Arc<LocalNode>, request: v1::ListFollowsRequest) -> Result<v1::ListFollowsResponse> {
    list(&node, request, Side::Followers).await
}

async fn following(node: Arc<LocalNode>, request: v1::ListFollowsRequest) -> Result<v1::ListFollowsResponse> {
    list(&node, request, Side::Following).await
}

async fn export_follows(
    node: Arc<LocalNode>,
    request: v1::ExportFollowsRequest,
) -> Result<v1::ExportFollowsResponse> {
    let v1::ExportFollowsRequest { namespace, page_token } = request;
    let (follows, next_page_token) = node.feeds.export_follows(&namespace, &page_token).await?;
    let message = |Follow { follower, followee }| v1::FeedFollow { follower, followee };
    Ok(v1::ExportFollowsResponse { follows: follows.into_iter().map(message).collect(), next_page_token })
}

async fn counts(node: Arc<LocalNode>, request: v1::FollowCountsRequest) -> Result<v1::FollowCountsResponse> {
    let v1::FollowCountsRequest { namespace, user } = request;
    let counts = node.feeds.counts(&namespace, &user).await?;
    Ok(v1::FollowCountsResponse { followers: counts.followers, following: counts.following })
}

async fn post(node: Arc<LocalNode>, request: v1::PostRequest) -> Result<v1::PostResponse> {
    let v1::PostRequest { namespace, author, id, time, items } = request;
    super::hot_keys::count_writes(&node, &format!("{namespace}/posts"), &author, 1);
    let key = PostKey { time: convert::time("time", time)?, author, id };
    node.feeds.post(&namespace, Post { key, items }).await?;
    Ok(v1::PostResponse {})
}

async fn delete_post(node: Arc<LocalNode>, request: v1::DeletePostRequest) -> Result<v1::DeletePostResponse> {
    let v1::DeletePostRequest { namespace, author, id, time } = request;
    let key = PostKey { time: convert::time("time", time)?, author, id };
    node.feeds.delete_post(&namespace, key).await?;
    Ok(v1::DeletePostResponse {})
}

async fn posts(node: Arc<LocalNode>, request: v1::PostsRequest) -> Result<v1::PostsResponse> {
    let v1::PostsRequest { namespace, author, page_size, page_token, after } = request;
    let request = page_request(after, page_size, page_token)?;
    let page = node.feeds.posts(&namespace, &author, request).await?;
    Ok(v1::PostsResponse { posts: post_messages(page.posts), next_page_token: page.next_page_token })
}

async fn timeline(node: Arc<LocalNode>, request: v1::TimelineRequest) -> Result<v1::TimelineResponse> {
    let v1::TimelineRequest { namespace, user, page_size, page_token, after, profiles_from, refresh_token } =
        request;
    let request = PageRequest { profiles_from, refresh_token, ..page_request(after, page_size, page_token)? };
    let page = node.feeds.timeline(&namespace, &user, request).await?;
    Ok(v1::TimelineResponse {
        posts: post_messages(page.posts),
        next_page_token: page.next_page_token,
        profiles: page.profiles,
        refresh_token: page.refresh_token,
        gap: page.gap,
    })
}

async fn status(node: Arc<LocalNode>, request: v1::FeedStatusRequest) -> Result<v1::FeedStatusResponse> {
    let v1::FeedStatusRequest { namespace } = request;
    let status = node.feeds.status(&namespace).await?;
    Ok(v1::FeedStatusResponse {
        backlog: status.backlog,
        backlog_age: convert::duration(micros(status.backlog_age)),
        deliveries_written: status.deliveries_written,
        deliveries_skipped: status.deliveries_skipped,
    })
}

async fn list(
    node: &LocalNode,
    request: v1::ListFollowsRequest,
    side: Side,
) -> Result<v1::ListFollowsResponse> {
    let v1::ListFollowsRequest { namespace, user, page_size, page_token } = request;
    let page = node.feeds.accounts(&namespace, &user, side, page_size as usize, &page_token).await?;
    Ok(v1::ListFollowsResponse {
        users: page.users,
        next_page_token: page.next_page_token,
        count: page.count,
    })
}

fn edge(v1::FeedFollow { follower, followee }: v1::FeedFollow) -> Follow {
    Follow { follower, followee }
}

fn page_request(after: Option<v1::FeedPostKey>, page_size: u32, page_token: String) -> Result<PageRequest> {
    let key = |v1::FeedPostKey { author, id, time }| {
        convert::time("after.time", time).map(|time| PostKey { time, author, id })
    };
    let after = after.map(key).transpose()?;
    Ok(PageRequest { after, page_size: page_size as usize, page_token, ..PageRequest::default() })
}

fn post_messages(posts: Vec<Post>) -> Vec<v1::FeedPost> {
    let message = |Post { key: PostKey { time, author, id }, items }| v1::FeedPost {
        author,
        id,
        time: convert::timestamp(time),
        items,
    };
    posts.into_iter().map(message).collect()
}

pub(super) fn patch(settings: v1::FeedsSettings) -> Result<SettingsPatch> {
    Ok(SettingsPatch {
        lossy_after_follows: settings.lossy_after_follows,
        timeline_length: settings.timeline_length,
        merge_after_followers: settings.merge_after_followers,
        backfill_posts: settings.backfill_posts,
        profiles: settings.profiles,
        max_future_skew: convert::micros("feeds.maxFutureSkew", settings.max_future_skew)?,
    })
}

pub(super) fn settings_message(settings: &Settings) -> v1::FeedsSettings {
    v1::FeedsSettings {
        lossy_after_follows: Some(settings.lossy_after_follows),
        timeline_length: Some(settings.timeline_length),
        merge_after_followers: Some(settings.merge_after_followers),
        backfill_posts: Some(settings.backfill_posts),
        profiles: Some(settings.profiles.clone()),
        max_future_skew: convert::duration(settings.max_future_skew),
    }
}
